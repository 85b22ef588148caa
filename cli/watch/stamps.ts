import fs from "node:fs";

// These are the original functions, saved before `observer.ts` wraps them.
const { readdirSync, statSync } = fs;

export const MISSING = "missing";
export const NOT_A_FILE = "not a file";

/** A text that changes whenever the file at `path` does. */
export function stampOf(path: string): string {
  try {
    const stats = statSync(path, { bigint: true });
    return stats.isFile() ? [stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join() : NOT_A_FILE;
  } catch {
    return MISSING;
  }
}

/** The names in a folder, with slashes between them. */
export function listingOf(folder: string): string {
  try {
    return readdirSync(folder).sort().join("/");
  } catch {
    return "";
  }
}
