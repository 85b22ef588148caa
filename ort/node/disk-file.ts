import { closeSync, fstatSync, open, read, readFile } from "node:fs";
import { promisify } from "node:util";
import { changedFile, type OpenFile, openBytes, stampOf } from "../open-file.ts";
import { PIECE_BYTES } from "../pieces.ts";

// This uses plain descriptors, because Node warns when an open FileHandle is garbage collected, as it would be for a
// session that is never released.

/**
 * Fills `bytes` from `position` in a file, without blocking the session's thread. Returns false if the file ends first.
 */
async function fill(bytes: Uint8Array, descriptor: number, position: number): Promise<boolean> {
  for (let filled = 0; filled < bytes.length; ) {
    const count = await new Promise<number>((resolve, reject) =>
      read(descriptor, bytes, filled, bytes.length - filled, position + filled, (error, bytesRead) =>
        error ? reject(error) : resolve(bytesRead),
      ),
    );
    if (count === 0) return false;
    filled += count;
  }
  return true;
}

/** A pipe can be read only once, so it is read whole. */
async function readWhole(descriptor: number): Promise<OpenFile> {
  try {
    return openBytes(new Uint8Array(await promisify(readFile)(descriptor)));
  } finally {
    closeSync(descriptor);
  }
}

export async function openDiskFile(path: string): Promise<OpenFile> {
  const descriptor = await promisify(open)(path, "r");
  const stats = fstatSync(descriptor);
  if (!stats.isFile()) return readWhole(descriptor);
  const stamp = stampOf(stats);
  let isOpen = true;
  return {
    handle: { path, descriptor, stamp },
    size: stats.size,
    reader() {
      const piece = new Uint8Array(Math.min(stats.size, PIECE_BYTES));
      let position = 0;
      return {
        async next(length) {
          const bytes = piece.subarray(0, length);
          // Once it is closed, the descriptor may belong to another file.
          if (!isOpen || bytes.length < length || !(await fill(bytes, descriptor, position))) throw changedFile(path);
          if (!isOpen || stampOf(fstatSync(descriptor)) !== stamp) throw changedFile(path);
          position += length;
          return bytes;
        },
        close() {},
      };
    },
    close() {
      if (isOpen) closeSync(descriptor);
      isOpen = false;
    },
  };
}
