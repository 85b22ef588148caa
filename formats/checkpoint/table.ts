import { BinaryReader } from "@bufbuild/protobuf/wire";
import { type BlockHandle, readBlock, type TableEntry, TRAILER_BYTES } from "./blocks.ts";
import { damaged, decoding, readRange, refuseImpostorFile, sizeOf } from "./files.ts";

// LevelDB's table: blocks of sorted keys with their values, a block that indexes them, and a footer that points to it.

const FOOTER_BYTES = 48;
const MAGIC = 0xdb4775248b80fb57n;

export interface Table {
  entries(): Iterable<TableEntry>;
  /** Reads only the block that would hold `key`. */
  get(key: string): Uint8Array | undefined;
}

function readFooter(file: string, size: number): Buffer {
  const footer = size >= FOOTER_BYTES && readRange(file, size - FOOTER_BYTES, FOOTER_BYTES);
  if (footer && footer.readBigUInt64LE(FOOTER_BYTES - 8) === MAGIC) return footer;
  refuseImpostorFile(file);
  return damaged(file, "is cut off, or is not a TensorFlow checkpoint: it does not end with a table's footer");
}

export function openTable(file: string): Table {
  const fileSize = sizeOf(file);
  const readHandle = (reader: BinaryReader, earliest = 0): BlockHandle => {
    const [offset, size] = decoding(file, "the place of a block", () => [reader.uint64(), reader.uint64()].map(Number));
    if (offset + size + TRAILER_BYTES > fileSize - FOOTER_BYTES) {
      damaged(file, `is corrupted: it claims a block of ${size} bytes at byte ${offset}, but holds ${fileSize} bytes`);
    }
    if (offset < earliest) damaged(file, `is corrupted: its blocks overlap at byte ${offset}`);
    return { offset, size };
  };

  const footer = new BinaryReader(readFooter(file, fileSize));
  readHandle(footer); // Skip the handle of the meta blocks. TensorFlow writes none.
  let end = 0;
  const blocks = readBlock(file, readHandle(footer)).map(({ key, value }) => {
    const handle = readHandle(new BinaryReader(value()), end);
    end = handle.offset + handle.size;
    return { limit: key, handle };
  });

  let latest: { handle: BlockHandle; entries: TableEntry[] } | undefined;
  const entriesAt = (handle: BlockHandle): TableEntry[] => {
    if (latest?.handle !== handle) latest = { handle, entries: readBlock(file, handle) };
    return latest.entries;
  };
  return {
    *entries() {
      for (const { handle } of blocks) yield* entriesAt(handle);
    },
    get(key) {
      const block = blocks.find(({ limit }) => limit >= key);
      if (!block) return undefined;
      const entry = entriesAt(block.handle).find((candidate) => candidate.key === key);
      return entry?.value();
    },
  };
}
