import { closeSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import util from "node:util";
import { fail } from "../../compiler/ir/location.ts";
import { explainReadError } from "../../runtime/host.ts";
import type { RandomAccess } from "./random-access.ts";

/** Node reads and writes less than 2 GiB at a time. */
export const LONGEST_TRANSFER = 2 ** 30;

/** The system's words for a failure, such as "permission denied". */
export function causeOf(error: unknown): string {
  const { code, errno, message } = error as NodeJS.ErrnoException;
  if (code === "EEXIST" || code === "ENOTDIR") return "a file stands where a folder should be";
  // Deno 2.8 has no such map.
  return util.getSystemErrorMap?.().get(errno ?? 0)?.[1] ?? message;
}

/** Runs `action`, and turns a system error into a `TracefuseError` about `file`. */
export function reading<T>(file: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    return fail(...explainReadError(file, code, causeOf(error)));
  }
}

export const readBytes = (file: string): Uint8Array => reading(file, () => readFileSync(file));

/** Fills `bytes` from an open file, starting at `offset`. Returns false if the file ends first. */
export function fill(bytes: Uint8Array, descriptor: number, offset: number): boolean {
  for (let at = 0; at < bytes.length; ) {
    const count = readSync(descriptor, bytes, at, Math.min(bytes.length - at, LONGEST_TRANSFER), offset + at);
    if (count === 0) return false;
    at += count;
  }
  return true;
}

/** A range of an open file, which is known to be long enough, in a buffer of its own. */
function readPart(descriptor: number, begin: number, end: number): Uint8Array {
  const bytes = new Uint8Array(Math.max(end - begin, 0));
  if (!fill(bytes, descriptor, begin)) throw new Error("it became shorter while it was read");
  return bytes;
}

/**
 * Opens a file for lazy reads, each into a new buffer. A pipe can be read only once, so it is read whole. With
 * `descriptors`, the file stays open and the caller must close it. Without, it is opened again for each read.
 */
export function openFile(file: string, descriptors?: number[]): RandomAccess {
  const stats = reading(file, () => statSync(file));
  if (!stats.isFile()) return readBytes(file);
  const kept = descriptors && reading(file, () => openSync(file, "r"));
  if (kept !== undefined) descriptors?.push(kept);
  const read = (begin: number, end: number): Uint8Array => {
    const descriptor = kept ?? openSync(file, "r");
    try {
      return readPart(descriptor, begin, Math.min(end, stats.size));
    } finally {
      if (kept === undefined) closeSync(descriptor);
    }
  };
  return { length: stats.size, subarray: (begin, end) => reading(file, () => read(begin, end)) };
}
