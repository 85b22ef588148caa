import { closeSync, openSync, readdirSync, type Stats, statSync } from "node:fs";
import { fail } from "../../compiler/ir/location.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { fill } from "../bytes/disk.ts";
import { refuseImpostor } from "../bytes/impostors.ts";

// A file is open only while it is read, so a reader has nothing to close.

export const damaged = (file: string, cause: string): never =>
  fail("invalid-file", `${file} ${cause}. Copy or download it again.`);

/** Runs `decode`, and reports any error from a decoding library as damage to `file`. */
export function decoding<T>(file: string, what: string, decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    if (error instanceof TracefuseError) throw error;
    return damaged(file, `is corrupted: ${what} cannot be decoded (${(error as Error).message})`);
  }
}

function accessing<T>(path: string, access: () => T): T {
  try {
    return access();
  } catch (error) {
    if (error instanceof TracefuseError) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    return fail(code === "ENOENT" ? "file-not-found" : "invalid-file", `Cannot read ${path}: ${message}.`);
  }
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

export const isFile = (path: string): boolean => statOf(path)?.isFile() ?? false;
export const isFolder = (path: string): boolean => statOf(path)?.isDirectory() ?? false;
export const sizeOf = (file: string): number => accessing(file, () => statSync(file).size);
export const namesIn = (folder: string): string[] =>
  isFolder(folder) ? accessing(folder, () => readdirSync(folder).sort()) : [];

/** Fills `bytes` with those of `file` from `offset` on. */
export function readInto(file: string, offset: number, bytes: Buffer): Buffer {
  return accessing(file, () => {
    const descriptor = openSync(file, "r");
    try {
      return fill(bytes, descriptor, offset) ? bytes : damaged(file, `is cut off before byte ${offset + bytes.length}`);
    } finally {
      closeSync(descriptor);
    }
  });
}

/** A range of `file`, in a buffer that holds nothing else. The caller has checked it against the file's size. */
export function readRange(file: string, offset: number, length: number): Buffer {
  const bytes = accessing(file, () => Buffer.alloc(length));
  return readInto(file, offset, bytes);
}

/** Throws if `file` is empty, a Git LFS pointer or a web page. */
export const refuseImpostorFile = (file: string): void =>
  refuseImpostor(readRange(file, 0, Math.min(64, sizeOf(file))), file);

/** The name of shard `index` of `count`, which must exist. */
export function shardFile(stem: string, index: number, count: number): string {
  const digits = (value: number): string => String(value).padStart(5, "0");
  const file = `${stem}-${digits(index)}-of-${digits(count)}`;
  if (isFile(file)) return file;
  return fail("file-not-found", `The checkpoint's shard ${file} is missing. Copy all of its files together.`);
}
