import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { getSystemErrorMap } from "node:util";
import type { RandomAccess } from "../formats/random-access.ts";
import { TracefuseError } from "../runtime/errors.ts";
import { refuse } from "./report.ts";
import { holdSignals } from "./signals.ts";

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

/** The file that a write to `path` replaces, through any link. */
function destination(path: string, source: string): string {
  if (!existsSync(path)) return path;
  if (!statSync(path).isFile()) refuse("write-failed", `Cannot write ${path}: it exists, and is not a plain file.`);
  const real = realpathSync(path);
  if (existsSync(source) && real === realpathSync(source)) {
    refuse("write-failed", `Cannot write ${path}: it is the model itself. Choose another --out.`);
  }
  return real;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** Removes the temporary files of `targets` that a command left when it was killed outright. */
function removeAbandoned(targets: readonly string[]): void {
  const names = new Set(targets.map((target) => basename(target)));
  for (const folder of new Set(targets.map(dirname))) {
    try {
      for (const entry of readdirSync(folder)) {
        const [, name, pid] = /^(.+)\.tracefuse-(\d+)\.tmp$/s.exec(entry) ?? [];
        if (names.has(name) && !isRunning(Number(pid))) rmSync(join(folder, entry));
      }
    } catch {
      // The output is complete, whether or not its folder can be listed or tidied.
    }
  }
}

/**
 * Writes what was made of the model `source`, and then removes the `stale` files. Nothing takes its place until every
 * file is complete, so a failed write leaves the earlier output whole. Ctrl-C waits for the caller's next pause,
 * so no long work may follow without one.
 */
export function writeFiles(files: Files, source: string, stale: readonly string[] = []): void {
  const staged = new Map<string, string>();
  const newFolders: string[] = [];
  let path = "";
  holdSignals();
  try {
    for (path of files.keys()) {
      const target = destination(path, source);
      const temporary = `${target}.tracefuse-${process.pid}.tmp`;
      const folder = mkdirSync(dirname(target), { recursive: true });
      if (folder) newFolders.push(folder);
      staged.set(target, temporary);
      writeFileSync(temporary, files.get(path) ?? "");
    }
    for (path of staged.keys()) renameSync(staged.get(path) as string, path);
    for (path of stale) rmSync(path, { force: true });
    removeAbandoned([...staged.keys()]);
  } catch (error) {
    for (const made of [...staged.values(), ...newFolders].filter(existsSync)) rmSync(made, { recursive: true });
    if (error instanceof TracefuseError) throw error;
    refuse("write-failed", `Cannot write ${path}: ${causeOf(error)}.`);
  }
}
