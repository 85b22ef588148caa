import { closeSync, openSync, statSync } from "node:fs";
import { readBytes, reading, readPart } from "../../formats/bytes/disk.ts";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import { refuse } from "../report.ts";

/** A file whose parts are read as they are asked for. A pipe can be read only once, so it is read whole. */
export function openFile(file: string): RandomAccess {
  const stats = reading(file, () => statSync(file));
  if (!stats.isFile()) return readBytes(file);
  const read = (begin: number, end: number): Uint8Array => {
    const descriptor = openSync(file, "r");
    try {
      return readPart(descriptor, begin, Math.min(end, stats.size));
    } finally {
      closeSync(descriptor);
    }
  };
  return { length: stats.size, subarray: (begin, end) => reading(file, () => read(begin, end)) };
}

/** The UTF-8 text in `file`, without its byte-order mark. */
export function readText(file: string): string {
  const text = new TextDecoder().decode(readBytes(file));
  if (text.includes("\0")) refuse("invalid-file", `${file} is not UTF-8 text. If it is UTF-16, save it as UTF-8.`);
  return text;
}
