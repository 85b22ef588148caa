import { TracefuseError } from "../runtime/errors.ts";
import { discard, pause, piecesOf } from "./pieces.ts";

/** A file on disk that another thread can read: by its descriptor, or where threads do not share those, by its path. */
export interface DiskHandle {
  readonly path: string;
  readonly descriptor: number;
  /** Changes when the file does. */
  readonly stamp: string;
}

/** A file in a form that can be posted to a worker. */
export type FileHandle = Uint8Array | Blob | DiskHandle;

/** A file that is open for reading. It stays readable if it is deleted or replaced meanwhile. */
export interface OpenFile {
  readonly handle: FileHandle;
  readonly size: number;
  /** Lends `use` the bytes from `begin` up to `end`. It fails if the file ends first. */
  read<T>(begin: number, end: number, use: (bytes: Uint8Array) => T | Promise<T>): Promise<T>;
  close(): void;
}

export const stampOf = (stats: { ino: number; size: number; mtimeMs: number }): string =>
  `${stats.ino} ${stats.size} ${stats.mtimeMs}`;

export const changedFile = (path: string): TracefuseError =>
  new TracefuseError("invalid-file", `${path} has changed since its session was created. Create the session again.`);

export const openBytes = (bytes: Uint8Array): OpenFile => ({
  handle: bytes,
  size: bytes.length,
  read: async (begin, end, use) => use(bytes.subarray(begin, end)),
  close() {},
});

export const openBlob = (blob: Blob): OpenFile => ({
  handle: blob,
  size: blob.size,
  async read(begin, end, use) {
    const bytes = new Uint8Array(await blob.slice(begin, end).arrayBuffer());
    if (bytes.length !== end - begin) throw new Error("The file is cut off.");
    const result = await use(bytes);
    discard(bytes);
    return result;
  },
  close() {},
});

/** The pieces of `file`, each in a buffer of its own. */
export async function* copiedPieces(file: OpenFile): AsyncIterable<Uint8Array> {
  for (const [begin, end] of piecesOf(file.size)) {
    await pause();
    yield file.read(begin, end, (bytes) => new Uint8Array(bytes));
  }
}

export async function copyToMemory(file: OpenFile): Promise<OpenFile> {
  const copy = new Uint8Array(file.size);
  for (const [begin, end] of piecesOf(file.size)) await file.read(begin, end, (bytes) => copy.set(bytes, begin));
  return openBytes(copy);
}
