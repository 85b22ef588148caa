import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isOwnFile } from "../../compiler/ir/location.ts";
import { send } from "./messages.ts";
import { listingOf, MISSING, NOT_A_FILE, stampOf } from "./stamps.ts";

// A model is a program, and may read its weights from anywhere. So a build's inputs are not worked out but observed,
// by wrapping `node:fs`. A file that was looked for in vain is an input too.

let readsCount = false;
const sent = new Set<string>();

export const isRecording = (): boolean => readsCount;

/** What is read from here on is no input: it concerns only where the output goes. */
export function stopRecordingReads(): void {
  readsCount = false;
}

/** The absolute path that an argument of `node:fs` names, the first time that it is met as a `kind`. */
function newPath(kind: string, file: unknown): string | undefined {
  const isUrl = file instanceof URL && file.protocol === "file:";
  if (!isUrl && typeof file !== "string" && !Buffer.isBuffer(file)) return undefined;
  const path = resolve(isUrl ? fileURLToPath(file) : String(file));
  if (sent.has(kind + path)) return undefined;
  sent.add(kind + path);
  return path;
}

/** Leaves out the code of packages, and the search for it, which climbs to the root. */
function isWorthWatching(path: string, stamp: string): boolean {
  const plain = path.replaceAll("\\", "/");
  if (stamp === NOT_A_FILE || isOwnFile(plain) || /^\/(?:proc|sys|dev)\//.test(plain)) return false;
  if (/\/node_modules(?:\/|$)/.test(plain)) return stamp !== MISSING && !/\.(?:[cm]?[jt]s|json|map)$/.test(plain);
  return stamp !== MISSING || basename(path) !== "package.json";
}

export function recordRead(file: unknown): void {
  const path = readsCount && newPath("read", file);
  if (!path) return;
  const stamp = stampOf(path);
  if (isWorthWatching(path, stamp)) send({ kind: "read", path, stamp });
}

function recordListing(folder: unknown): void {
  const path = readsCount && newPath("listed", folder);
  if (path) send({ kind: "listed", path, stamp: listingOf(path) });
}

function recordWrites(...files: unknown[]): void {
  for (const path of files.map((file) => newPath("wrote", file))) if (path) send({ kind: "wrote", path });
}

function recordOpen(file: unknown, flags: unknown): void {
  const { O_WRONLY, O_RDWR } = fs.constants;
  const writes =
    typeof flags === "number" ? flags & (O_WRONLY | O_RDWR) : typeof flags === "string" && /[wa+]/.test(flags);
  (writes ? recordWrites : recordRead)(file);
}

const recordWrite = (file: unknown): void => recordWrites(file);

/** By the name of a function, which stands for its synchronous and promised forms too. */
const RECORDERS: Record<string, (first: unknown, second: unknown) => void> = {
  access: recordRead,
  exists: recordRead,
  readFile: recordRead,
  realpath: recordRead,
  stat: recordRead,
  readdir: recordListing,
  open: recordOpen,
  appendFile: recordWrite,
  mkdir: recordWrite,
  rm: recordWrite,
  unlink: recordWrite,
  writeFile: recordWrite,
  rename: recordWrites,
  copyFile(from, to) {
    recordRead(from);
    recordWrite(to);
  },
};

/** From now on, tells the parent process of each file that this thread reads or writes. */
export function recordFiles(): void {
  readsCount = true;
  for (const [name, record] of Object.entries(RECORDERS)) {
    for (const [owner, key] of [
      [fs, name],
      [fs, `${name}Sync`],
      [fs.promises, name],
    ] as const) {
      const original = Reflect.get(owner, key);
      if (!original) continue;
      const apply: ProxyHandler<typeof original>["apply"] = (target, self, args) => {
        record(args[0], args[1]);
        return Reflect.apply(target, self, args);
      };
      Reflect.set(owner, key, new Proxy(original, { apply }));
    }
  }
  syncBuiltinESMExports();
}
