import { BinaryReader } from "@bufbuild/protobuf/wire";
import { uncompress } from "snappyjs";
import { crc32c, masked } from "./crc32c.ts";
import { damaged, decoding, readInto, readRange } from "./files.ts";

// A block of a LevelDB table holds prefix-compressed entries, then the offsets of its restart points (the entries with a
// whole key), then the number of those offsets. A trailer follows it: a compression byte and a checksum.

export const TRAILER_BYTES = 5;
const COMPRESSION = { none: 0, snappy: 1 };
/** Snappy's best case expands 3 bytes to 64. */
const SNAPPY_RATIO = 22;
/** A block ends after 256 KiB, but its last value may be a tensor of any size. Only this much of it is kept in memory. */
const BUFFERED_BYTES = 2 ** 20;
/** Three varints of 32 bits. */
const ENTRY_HEADER_BYTES = 15;

/** Where a block lies in its file. */
export interface BlockHandle {
  readonly offset: number;
  readonly size: number;
}

export interface TableEntry {
  /** One character for each byte, so that keys compare as the table orders them. */
  readonly key: string;
  value(): Uint8Array;
}

interface Contents {
  readonly size: number;
  read(offset: number, length: number): Buffer;
}

function readContents(file: string, { offset, size }: BlockHandle): Contents {
  const head = readRange(file, offset, Math.min(size, BUFFERED_BYTES));
  const trailer = readRange(file, offset + size, TRAILER_BYTES);
  const chunk = Buffer.alloc(Math.min(size - head.length, BUFFERED_BYTES));
  let crc = crc32c(head);
  for (let at = head.length; at < size; at += chunk.length) {
    crc = crc32c(readInto(file, offset + at, chunk.subarray(0, size - at)), crc);
  }
  if (masked(crc32c(trailer.subarray(0, 1), crc)) !== trailer.readUInt32LE(1)) {
    damaged(file, `is corrupted: the block at byte ${offset} does not match its checksum`);
  }
  const read = (at: number, length: number): Buffer =>
    at + length <= head.length ? head.subarray(at, at + length) : readRange(file, offset + at, length);
  if (trailer[0] === COMPRESSION.none) return { size, read };
  if (trailer[0] !== COMPRESSION.snappy) damaged(file, `has a block with the unknown compression ${trailer[0]}`);
  const { buffer, byteOffset, length: expanded } = uncompress(read(0, size), size * SNAPPY_RATIO);
  const plain = Buffer.from(buffer, byteOffset, expanded);
  return { size: plain.length, read: (at, length) => plain.subarray(at, at + length) };
}

/** The entries of a block, once its checksum is verified. */
export function readBlock(file: string, handle: BlockHandle): TableEntry[] {
  const what = `the block at byte ${handle.offset}`;
  const overrun = (): never => damaged(file, `is corrupted: ${what} claims more than it holds`);
  return decoding(file, what, () => {
    const { size, read } = readContents(file, handle);
    const end = size < 4 ? -1 : size - 4 - 4 * read(size - 4, 4).readUInt32LE();
    if (end < 0) overrun();
    const entries: TableEntry[] = [];
    for (let at = 0, key = ""; at < end; ) {
      const header = new BinaryReader(read(at, Math.min(ENTRY_HEADER_BYTES, end - at)));
      const shared = header.uint32();
      const added = header.uint32();
      const length = header.uint32();
      const start = at + header.pos + added;
      at = start + length;
      if (shared > key.length || at > end) overrun();
      key = key.slice(0, shared) + read(start - added, added).toString("latin1");
      entries.push({ key, value: () => read(start, length) });
    }
    return entries;
  });
}
