import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { fileURLToPath } from "node:url";

// A model is a program, and may read its weights from any file. `--watch` and the Vite plugin compile again when such a
// file changes, and no command overwrites one. Node has no hook that reports reads, so the only way to keep those promises
// is to wrap `node:fs`. The wrappers report each call and change nothing. They are installed only for a command that writes
// or watches, in its own process: a program that imports the library or the Vite plugin never gets them.

/** `probed` means that only the file's existence or metadata was checked. */
export type Access = "read" | "probed" | "listed" | "wrote";
export type Observer = (access: Access, path: string) => void;

const observers: Observer[] = [];

function report(access: Access, file: unknown): void {
  const isUrl = file instanceof URL && file.protocol === "file:";
  if (!isUrl && typeof file !== "string" && !Buffer.isBuffer(file)) return;
  for (const observe of observers) observe(access, isUrl ? fileURLToPath(file) : String(file));
}

function reportOpen(file: unknown, flags: unknown): void {
  const { O_WRONLY, O_RDWR } = fs.constants;
  const letters = typeof flags === "string" ? flags : "r";
  if (typeof flags === "number" ? !(flags & O_WRONLY) : letters.includes("r")) report("read", file);
  if (typeof flags === "number" ? flags & (O_WRONLY | O_RDWR) : /[wa+]/.test(letters)) report("wrote", file);
}

const reporting = (access: Access) => (file: unknown) => report(access, file);

/** The functions of `node:fs` to wrap. Each name also covers the `Sync` and the promise form. */
const REPORTERS: Record<string, (first: unknown, second: unknown) => void> = {
  access: reporting("probed"),
  exists: reporting("probed"),
  realpath: reporting("probed"),
  stat: reporting("probed"),
  readFile: reporting("read"),
  openAsBlob: reporting("read"),
  readdir: reporting("listed"),
  open: reportOpen,
  appendFile: reporting("wrote"),
  mkdir: reporting("wrote"),
  rm: reporting("wrote"),
  unlink: reporting("wrote"),
  writeFile: reporting("wrote"),
  rename(from, to) {
    report("wrote", from);
    report("wrote", to);
  },
  copyFile(from, to) {
    report("read", from);
    report("wrote", to);
  },
};

function wrapFileSystem(): void {
  for (const [name, reportCall] of Object.entries(REPORTERS)) {
    for (const [owner, key] of [
      [fs, name],
      [fs, `${name}Sync`],
      [fs.promises, name],
    ] as const) {
      const original = Reflect.get(owner, key);
      if (!original) continue;
      const apply: ProxyHandler<typeof original>["apply"] = (target, self, args) => {
        reportCall(args[0], args[1]);
        return Reflect.apply(target, self, args);
      };
      Reflect.set(owner, key, new Proxy(original, { apply }));
    }
  }
  syncBuiltinESMExports();
}

/** From now on, tells `observer` of each file that this thread touches. */
export function observeFiles(observer: Observer): void {
  if (observers.length === 0) wrapFileSystem();
  if (!observers.includes(observer)) observers.push(observer);
}
