import { TracefuseError } from "../runtime/errors.ts";
import { PIECE_BYTES, pause, piecesOf } from "./pieces.ts";

// One interface for reading a model's file in pieces, whether it is bytes in memory, a Blob or a file on disk.

/** A file on disk that another thread can read: by its descriptor, or where threads do not share those, by its path. */
export interface DiskHandle {
  readonly path: string;
  readonly descriptor: number;
  /** Changes when the file does. */
  readonly stamp: string;
}

/** A file in a form that can be posted to a worker. */
export type FileHandle = Uint8Array | Blob | DiskHandle;

/** Reads a file from its start. In a browser that is several times cheaper than reading ranges. */
export interface SequentialReader {
  /**
   * Returns the next `length` bytes, at most `PIECE_BYTES`. They are valid until the next call. Rejects if the file
   * ends first.
   */
  next(length: number): Promise<Uint8Array>;
  close(): void;
}

/** A file that is open for reading. It stays readable if it is deleted or replaced meanwhile. */
export interface OpenFile {
  readonly handle: FileHandle;
  readonly size: number;
  reader(): SequentialReader;
  close(): void;
}

export const stampOf = (stats: { ino: number; size: number; mtimeMs: number }): string =>
  `${stats.ino} ${stats.size} ${stats.mtimeMs}`;

export const changedFile = (path: string): TracefuseError =>
  new TracefuseError("invalid-file", `${path} has changed since its session was created. Create the session again.`);

export const openBytes = (bytes: Uint8Array): OpenFile => ({
  handle: bytes,
  size: bytes.length,
  reader() {
    let position = 0;
    return {
      async next(length) {
        position += length;
        if (position > bytes.length) throw new Error("The file is cut off.");
        return bytes.subarray(position - length, position);
      },
      close() {},
    };
  },
  close() {},
});

// Chromium garbage collects an unreferenced reader even during a read into a buffer, and that read then never settles.
const openReaders = new Set<ReadableStreamGenericReader>();

/** Keeps `reader` alive, and returns the function that closes it. */
function holdOpen(reader: ReadableStreamGenericReader): () => void {
  openReaders.add(reader);
  return () => {
    openReaders.delete(reader);
    reader.cancel().catch(() => {});
  };
}

/** Reads `blob` in chunks, each valid until the next. If the host supports BYOB readers, they all reuse one buffer. */
function chunksOf(blob: Blob): { next(): Promise<Uint8Array | undefined>; close(): void } {
  const stream = blob.stream();
  try {
    const reader = stream.getReader({ mode: "byob" });
    let chunk: Uint8Array<ArrayBuffer> = new Uint8Array(Math.min(blob.size, PIECE_BYTES) || 1);
    const next = async (): Promise<Uint8Array | undefined> => {
      const { done, value } = await reader.read(new Uint8Array(chunk.buffer));
      if (done) return undefined;
      chunk = value;
      return chunk;
    };
    return { next, close: holdOpen(reader) };
  } catch {
    const reader = stream.getReader();
    return { next: async () => (await reader.read()).value, close: holdOpen(reader) };
  }
}

function blobReader(blob: Blob): SequentialReader {
  const chunks = chunksOf(blob);
  const piece = new Uint8Array(Math.min(blob.size, PIECE_BYTES));
  let unread: Uint8Array = new Uint8Array();
  return {
    async next(length) {
      for (let filled = 0; filled < length; ) {
        const chunk = unread.length > 0 ? unread : await chunks.next();
        if (!chunk) throw new Error("The file is cut off.");
        const part = chunk.subarray(0, length - filled);
        piece.set(part, filled);
        filled += part.length;
        unread = chunk.subarray(part.length);
      }
      return piece.subarray(0, length);
    },
    close: chunks.close,
  };
}

export const openBlob = (blob: Blob): OpenFile => ({
  handle: blob,
  size: blob.size,
  reader: () => blobReader(blob),
  close() {},
});

/** The pieces of `file`, each valid until the next. */
export async function* readPieces(file: OpenFile): AsyncIterable<Uint8Array> {
  const reader = file.reader();
  try {
    for (const [begin, end] of piecesOf(file.size)) {
      await pause();
      yield await reader.next(end - begin);
    }
  } finally {
    reader.close();
  }
}

export async function copyToMemory(file: OpenFile): Promise<OpenFile> {
  const copy = new Uint8Array(file.size);
  let filled = 0;
  for await (const piece of readPieces(file)) {
    copy.set(piece, filled);
    filled += piece.length;
  }
  return openBytes(copy);
}
