// Writes the output of a command atomically, and never over a file that the user would not want replaced.

import {
  appendFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join, sep } from "node:path";
import { causeOf, LONGEST_TRANSFER, openFile } from "../../formats/bytes/disk.ts";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { note, refuse } from "../report.ts";
import { holdSignals } from "../signals.ts";
import { wasRead } from "./reads.ts";

export type Files = ReadonlyMap<string, Uint8Array | string>;

/** Tells from its contents whether an earlier run of the command wrote the file at `path`. */
export type OutputRecognizer = (file: RandomAccess, path: string) => boolean;

/** Which existing files a command may replace or remove. A file that it has read is never among them. */
export interface OverwritePolicy {
  /** The path that the user gave to `--out`. It is replaced no matter who wrote it. */
  readonly named?: string;
  /** Any other path is replaced or removed only if this recognizes the file. */
  readonly isOwn?: OutputRecognizer;
  /** Paths at which an earlier run may have left files. Those that this run does not write are removed. */
  readonly earlier?: readonly string[];
}

const TEMPORARY_NAME = /^(.+)\.tracefuse-(\d+)\.tmp$/s;
const temporaryFor = (path: string): string => `${path}.tracefuse-${process.pid}.tmp`;

function isOwnFile(path: string, { isOwn }: OverwritePolicy): boolean {
  try {
    return isOwn?.(openFile(path), path) === true;
  } catch (error) {
    if (error instanceof TracefuseError) return false;
    throw error;
  }
}

/** Resolves the symbolic links in `path`, even if the file that they lead to does not exist yet. */
function destination(path: string): string {
  const folder = realpathSync.native(dirname(path));
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return join(folder, basename(path));
  const target = readlinkSync(path);
  return destination(isAbsolute(target) ? target : folder + sep + target);
}

function reasonNotToWrite(path: string, policy: OverwritePolicy): string | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) return "it exists, and is not a plain file";
  if (wasRead(path)) return "this command reads it, as the model itself or as an input. Write elsewhere";
  if (path === policy.named || isOwnFile(path, policy)) return undefined;
  return "tracefuse did not write the file that is there, or it has been changed. Move or delete it, or write elsewhere";
}

const isStale = (path: string, files: Files, policy: OverwritePolicy): boolean =>
  !files.has(path) && lstatSync(path, { throwIfNoEntry: false })?.isFile() === true && !reasonNotToWrite(path, policy);

function isAnotherProcess(pid: number): boolean {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** Removes the temporary files for `target` that killed commands have left. */
function removeLeftovers(target: string): void {
  for (const entry of readdirSync(dirname(target))) {
    const [, name, pid] = TEMPORARY_NAME.exec(entry) ?? [];
    if (name === basename(target) && !isAnotherProcess(Number(pid))) rmSync(join(dirname(target), entry));
  }
}

/** `folder` and those of its parents that do not exist yet, innermost first. */
const missingFolders = (folder: string): string[] =>
  existsSync(folder) || dirname(folder) === folder ? [] : [folder, ...missingFolders(dirname(folder))];

function writeNewFile(path: string, content: Uint8Array | string): void {
  const bytes = typeof content === "string" ? Buffer.from(content) : content;
  writeFileSync(path, bytes.subarray(0, LONGEST_TRANSFER), { flag: "wx", flush: true });
  for (let start = LONGEST_TRANSFER; start < bytes.length; start += LONGEST_TRANSFER) {
    appendFileSync(path, bytes.subarray(start, start + LONGEST_TRANSFER), { flush: true });
  }
}

function ignoringErrors(action: () => void): void {
  try {
    action();
  } catch {
    // Cleaning up is optional: the output is complete without it.
  }
}

/**
 * Writes every file under a temporary name, and then renames each, so a failed write changes nothing and a kill leaves
 * no file half written. The first file refers to the others, so it is renamed last. Ctrl-C is deferred until control
 * returns to the event loop, so the caller must not follow this with long synchronous work.
 */
export function writeFiles(files: Files, policy: OverwritePolicy): void {
  const targets = new Map<string, string>();
  const newFolders: string[] = [];
  let path = "";
  holdSignals();
  try {
    for (path of files.keys()) {
      const objection = reasonNotToWrite(path, policy);
      if (objection) refuse("write-failed", `Cannot write ${path}: ${objection}.`);
    }
    const stale = policy.earlier?.filter((earlier) => isStale(earlier, files, policy)) ?? [];

    for (path of files.keys()) {
      newFolders.unshift(...missingFolders(dirname(path)));
      mkdirSync(dirname(path), { recursive: true });
      const target = destination(path);
      if (targets.has(target)) refuse("write-failed", `Cannot write ${path}: it is ${targets.get(target)} too.`);
      ignoringErrors(() => removeLeftovers(target));
      targets.set(target, path);
      writeNewFile(temporaryFor(target), files.get(path) ?? "");
    }
    for (const [target, given] of [...targets].reverse()) {
      path = given;
      renameSync(temporaryFor(target), target);
    }
    for (const earlier of stale) ignoringErrors(() => rmSync(earlier));
  } catch (error) {
    for (const target of targets.keys()) ignoringErrors(() => rmSync(temporaryFor(target)));
    // Only an empty folder is removed: another program may have written there since.
    for (const folder of newFolders) ignoringErrors(() => rmdirSync(folder));
    if (error instanceof TracefuseError) throw error;
    refuse("write-failed", `Cannot write ${path}: ${causeOf(error)}.`);
  }
}

/** Writes the files of `--out`, which names `out`, and tells the user of each. */
export function writeOutput(files: Files, out: string, isOwn?: OutputRecognizer): void {
  writeFiles(files, { named: out, isOwn });
  for (const path of files.keys()) note(`wrote ${path}`);
}
