import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  realpathSync,
  rmSync,
  statSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { getSystemErrorMap } from "node:util";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { refuse } from "../report.ts";
import { holdSignals } from "../signals.ts";
import { Staging } from "./staging.ts";

export type Files = ReadonlyMap<string, Uint8Array | string>;

const LONGEST_READ = 2 ** 30;

/** The system's words for a failure, such as "permission denied". */
function causeOf(error: unknown): string {
  const { code, errno, message } = error as NodeJS.ErrnoException;
  if (code === "EEXIST" || code === "ENOTDIR") return "a file stands where a folder should be";
  return getSystemErrorMap().get(errno ?? 0)?.[1] ?? message;
}

function reading<T>(file: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") refuse("file-not-found", `${file} does not exist.`);
    if (code === "EISDIR") refuse("invalid-file", `${file} is a folder, not a file.`);
    return refuse("invalid-file", `Cannot read ${file}: ${causeOf(error)}.`);
  }
}

export const readBytes = (file: string): Uint8Array => reading(file, () => readFileSync(file));

/** A file whose parts are read as they are asked for. A pipe can be read only once, so it is read whole. */
export function openFile(file: string): RandomAccess {
  const stats = reading(file, () => statSync(file));
  if (!stats.isFile()) return readBytes(file);
  const readPart = (begin: number, end: number): Uint8Array => {
    const bytes = new Uint8Array(Math.max(Math.min(end, stats.size) - begin, 0));
    const descriptor = openSync(file, "r");
    try {
      for (let at = 0; at < bytes.length; ) {
        const count = readSync(descriptor, bytes, at, Math.min(bytes.length - at, LONGEST_READ), begin + at);
        if (count === 0) throw new Error("it became shorter while it was read");
        at += count;
      }
      return bytes;
    } finally {
      closeSync(descriptor);
    }
  };
  return { length: stats.size, subarray: (begin, end) => reading(file, () => readPart(begin, end)) };
}

/** The UTF-8 text in `file`, without its byte-order mark. */
export function readText(file: string): string {
  const text = new TextDecoder().decode(readBytes(file));
  if (text.includes("\0")) refuse("invalid-file", `${file} is not UTF-8 text. If it is UTF-16, save it as UTF-8.`);
  return text;
}

const inRealFolder = (path: string): string => join(realpathSync(dirname(path)), basename(path));

/** The file that a write to `path` replaces, through any link. */
function destination(path: string, source: string): string {
  if (!existsSync(path) || Staging.leadsInto(path)) return inRealFolder(path);
  if (!statSync(path).isFile()) refuse("write-failed", `Cannot write ${path}: it exists, and is not a plain file.`);
  const real = realpathSync(path);
  if (existsSync(source) && real === realpathSync(source)) {
    refuse("write-failed", `Cannot write ${path}: it is the model itself. Choose another --out.`);
  }
  return real;
}

/** The names of `paths`, by their folder. */
function byFolder(paths: Iterable<string>): Map<string, string[]> {
  const folders = new Map<string, string[]>();
  for (const path of paths) folders.set(dirname(path), [...(folders.get(dirname(path)) ?? []), basename(path)]);
  return folders;
}

function tidy(action: () => void): void {
  try {
    action();
  } catch {
    // The output is whole, whether or not its folder can be tidied.
  }
}

/**
 * Writes what was made of the model `source`, and removes the `stale` files. All of that happens at one instant, so a
 * failed write or a kill leaves the earlier output whole. Ctrl-C waits for the caller's next pause, so no long work
 * may follow without one.
 */
export function writeFiles(files: Files, source: string, stale: readonly string[] = []): void {
  const stagings = new Map<string, Staging>();
  const newFolders: string[] = [];
  const changed = new Set<string>();
  let path = "";
  holdSignals();
  try {
    for (const [folder, names] of byFolder([...files.keys(), ...stale])) tidy(() => Staging.recover(folder, names));
    for (path of files.keys()) {
      const made = mkdirSync(dirname(path), { recursive: true });
      if (made) newFolders.push(made);
      const target = destination(path, source);
      const folder = dirname(target);
      if (!stagings.has(folder)) {
        // A link may have led to another folder.
        tidy(() => Staging.recover(folder, [basename(target)]));
        stagings.set(folder, Staging.beside(target));
      }
      stagings.get(folder)?.add(basename(target), files.get(path) ?? "");
      changed.add(target);
    }
    for (path of stale) if (statSync(path, { throwIfNoEntry: false })?.isFile()) changed.add(inRealFolder(path));
    for (const [folder, names] of byFolder(changed)) {
      path = join(folder, names[0]);
      if (stagings.has(folder)) stagings.get(folder)?.commit(names);
      else for (const name of names) rmSync(join(folder, name));
    }
  } catch (error) {
    for (const staging of stagings.values()) tidy(() => staging.close());
    for (const made of newFolders) tidy(() => rmSync(made, { recursive: true }));
    if (error instanceof TracefuseError) throw error;
    refuse("write-failed", `Cannot write ${path}: ${causeOf(error)}.`);
  }
  for (const staging of stagings.values()) tidy(() => staging.close());
}
