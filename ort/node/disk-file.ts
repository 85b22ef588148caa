import { closeSync, fstatSync, open, read, readFile } from "node:fs";
import { promisify } from "node:util";
import { changedFile, type OpenFile, openBytes, stampOf } from "../open-file.ts";
import { discard } from "../pieces.ts";

// Plain descriptors, since Node warns when a FileHandle is collected, as that of a session which is never released would be.

async function readRange(descriptor: number, begin: number, end: number): Promise<Uint8Array | undefined> {
  const bytes = new Uint8Array(end - begin);
  for (let filled = 0; filled < bytes.length; ) {
    const count = await new Promise<number>((resolve, reject) =>
      read(descriptor, bytes, filled, bytes.length - filled, begin + filled, (error, bytesRead) =>
        error ? reject(error) : resolve(bytesRead),
      ),
    );
    if (count === 0) return undefined;
    filled += count;
  }
  return bytes;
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
  let isOpen = true;
  return {
    handle: { path, descriptor, stamp: stampOf(stats) },
    size: stats.size,
    async read(begin, end, use) {
      // Once it is closed, the descriptor may belong to another file.
      const bytes = isOpen && (await readRange(descriptor, begin, end));
      if (!bytes) throw changedFile(path);
      const result = await use(bytes);
      discard(bytes);
      return result;
    },
    close() {
      if (isOpen) closeSync(descriptor);
      isOpen = false;
    },
  };
}
