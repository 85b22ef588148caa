import { Inflate, ZipPassThrough } from "fflate";
import { fail } from "../../compiler/ir/location.ts";
import { refuseImpostor } from "../bytes/impostors.ts";
import type { RandomAccess } from "../bytes/random-access.ts";

// fflate's own unzip needs the whole archive in memory, allocates whatever size an entry claims, and skips checksums. So
// this file reads the directory itself, and uses fflate only to inflate and to compute CRCs.

export interface ZipEntry {
  readonly path: string;
  /** The uncompressed size. It has been checked to be possible for an archive of this length. */
  readonly size: number;
  /** The first `length` bytes of the contents, unchecked. */
  head(length: number): Uint8Array;
  /** The contents, checked against their checksum. */
  read(): Uint8Array;
}

const SIGNATURES = { local: 0x04034b50, entry: 0x02014b50, end: 0x06054b50, end64: 0x06064b50, locator: 0x07064b50 };
const BYTES = { local: 30, entry: 46, end: 22, end64: 56, locator: 20, comment: 0xffff };
const STORED = 0;
const DEFLATED = 8;
const ZIP64_FIELD = 1;
const IN_ZIP64_FIELD = 0xffffffff;
/** No deflated stream grows by more than this. */
const MAX_RATIO = 1032;
/** How much is inflated at a time. This bounds the work spent on a stream that runs past its stated size. */
const CHUNK_BYTES = 16_384;

const damaged = (name: string, fault: string): never => fail("invalid-file", `${name} is damaged: ${fault}.`);

/** The little-endian numbers in `bytes`. */
function fieldsOf(bytes: Uint8Array) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return {
    u16: (at: number) => view.getUint16(at, true),
    u32: (at: number) => view.getUint32(at, true),
    u64: (at: number) => Number(view.getBigUint64(at, true)),
  };
}

function recordAt(file: RandomAccess, offset: number, kind: keyof typeof SIGNATURES) {
  if (offset < 0 || offset + BYTES[kind] > file.length) return undefined;
  const fields = fieldsOf(file.subarray(offset, offset + BYTES[kind]));
  return fields.u32(0) === SIGNATURES[kind] ? fields : undefined;
}

function findDirectory(file: RandomAccess, name: string): { count: number; size: number; offset: number } {
  const start = Math.max(file.length - BYTES.end - BYTES.comment, 0);
  const tail = fieldsOf(file.subarray(start, file.length));
  let at = file.length - start - BYTES.end;
  while (at >= 0 && tail.u32(at) !== SIGNATURES.end) at--;
  if (at < 0) {
    const isZip = String.fromCharCode(...file.subarray(0, 2)) === "PK";
    const fault = isZip ? "is cut off: the directory that ends a zip archive is missing" : "is not a zip archive";
    fail("invalid-file", `${name} ${fault}.`);
  }
  const locator = recordAt(file, start + at - BYTES.locator, "locator");
  if (!locator) return { count: tail.u16(at + 10), size: tail.u32(at + 12), offset: tail.u32(at + 16) };
  const end = recordAt(file, locator.u64(8), "end64") ?? damaged(name, "its Zip64 directory is missing");
  return { count: end.u64(32), size: end.u64(40), offset: end.u64(48) };
}

/** Replaces each of `numbers` that did not fit 32 bits by its value in the Zip64 field of the entry's `extra` data. */
function withZip64Values(numbers: readonly number[], extra: Uint8Array): number[] {
  const { u16, u64 } = fieldsOf(extra);
  let at = 0;
  while (at + 4 <= extra.length && u16(at) !== ZIP64_FIELD) at += 4 + u16(at + 2);
  at -= 4;
  return numbers.map((number) => {
    if (number !== IN_ZIP64_FIELD) return number;
    at += 8;
    return at + 8 <= extra.length ? u64(at) : number;
  });
}

function checksum(bytes: Uint8Array): number {
  const stream = new ZipPassThrough("");
  stream.ondata = () => {};
  stream.push(bytes, true);
  return stream.crc >>> 0;
}

interface DirectoryEntry {
  readonly path: string;
  readonly method: number;
  readonly crc: number;
  readonly size: number;
  readonly packed: number;
  readonly offset: number;
}

function openEntry(
  file: RandomAccess,
  { path, method, crc, size, packed, offset }: DirectoryEntry,
  name: string,
): ZipEntry {
  const broken = (fault: string): never => damaged(name, `its entry ${JSON.stringify(path)} ${fault}`);
  if (method !== STORED && method !== DEFLATED) {
    fail("invalid-file", `${name} uses the compression method ${method}, but only stored and deflated can be read.`);
  }
  const local = recordAt(file, offset, "local") ?? broken("is not where the directory says");
  const begin = offset + BYTES.local + local.u16(26) + local.u16(28);
  const end = begin + packed;
  if (end > file.length) broken(`claims ${packed} bytes, but ${Math.max(file.length - begin, 0)} follow`);
  if (method === STORED ? size !== packed : size > packed * MAX_RATIO) {
    broken(`claims to unpack to ${size} bytes, which its ${packed} cannot hold`);
  }
  const localPath = file.subarray(offset + BYTES.local, offset + BYTES.local + local.u16(26));
  if (decodePath(localPath) !== path) broken("has another name outside the directory");

  function unpack(length: number, whole: boolean): Uint8Array {
    if (method === STORED) return file.subarray(begin, begin + length);
    const contents = new Uint8Array(length);
    let filled = 0;
    const stream = new Inflate((chunk) => {
      if (filled < length) contents.set(chunk.subarray(0, length - filled), filled);
      filled += chunk.length;
    });
    const step = Math.min(Math.max(length, 64), CHUNK_BYTES);
    for (let at = begin; at < end && filled < length + Number(whole); at += step) {
      const chunk = file.subarray(at, Math.min(at + step, end));
      try {
        stream.push(chunk, at + step >= end);
      } catch (error) {
        broken(`cannot be inflated (${(error as Error).message})`);
      }
    }
    return filled < length || filled > size ? broken(`does not unpack to the ${size} bytes that it claims`) : contents;
  }

  const read = (): Uint8Array => {
    const contents = unpack(size, true);
    return checksum(contents) === crc ? contents : broken("does not match its checksum");
  };
  return { path, size, head: (length) => unpack(Math.min(length, size), false), read };
}

// A browser will not decode a view of shared memory, hence the copy.
const decodePath = (bytes: Uint8Array): string => new TextDecoder().decode(new Uint8Array(bytes));

/** The entries of a zip archive. `name` names it in errors. */
export function openZip(file: RandomAccess, name: string): ZipEntry[] {
  refuseImpostor(file.subarray(0, 64), name);
  const { count, size: length, offset: start } = findDirectory(file, name);
  if (start + length > file.length) damaged(name, `its directory lies beyond its ${file.length} bytes`);
  const directory = file.subarray(start, start + length);
  const entries: ZipEntry[] = [];
  let packedInAll = 0;
  for (let at = 0; at < length; ) {
    const { u16, u32 } = recordAt(directory, at, "entry") ?? damaged(name, "its directory cannot be read");
    const extra = at + BYTES.entry + u16(28);
    const path = decodePath(directory.subarray(at + BYTES.entry, extra));
    if (u16(8) & 1) fail("invalid-file", `${name} is encrypted. Unpack it with its password first.`);
    const [size, packed, offset] = withZip64Values(
      [u32(24), u32(20), u32(42)],
      directory.subarray(extra, extra + u16(30)),
    );
    entries.push(openEntry(file, { path, method: u16(10), crc: u32(16), size, packed, offset }, name));
    packedInAll += packed;
    at = extra + u16(30) + u16(32);
  }
  if (packedInAll > file.length) damaged(name, "its entries overlap");
  if (entries.length !== count) damaged(name, `its directory claims ${count} entries, but has ${entries.length}`);
  return entries;
}
