import {
  copyFileSync,
  existsSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";

// A rename replaces one name at once, but an artefact has several, in a folder that holds other files too. So for a
// moment they all become links through one name, and a single rename of that name replaces them all:
//
//   model.js   -> model.js.tracefuse-PID.tmp/current/model.js
//   model.wasm -> model.js.tracefuse-PID.tmp/current/model.wasm
//   model.js.tracefuse-PID.tmp/{ old/, new/, current -> old or new }
//
// Wherever the process is killed, the names give the old files or the new ones, and never some of each.

const STAGING_NAME = /^(.+)\.tracefuse-(\d+)\.tmp$/s;

// A commit takes milliseconds, so one that lasts longer than this belongs to a process that is stopped, or is not ours.
const LONGEST_WAIT_MILLISECONDS = 3000;

export const isStaging = (name: string): boolean => STAGING_NAME.test(name);

const entryAt = (path: string) => lstatSync(path, { throwIfNoEntry: false });

function listing(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

function isAnotherProcess(pid: number): boolean {
  try {
    return pid !== process.pid && process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

function duplicate(file: string, copy: string): void {
  try {
    linkSync(realpathSync(file), copy);
  } catch {
    // Some file systems have no hard links, and none may be made to the file of another user.
    copyFileSync(file, copy);
  }
}

/** New files for one folder, which take their places together or not at all. */
export class Staging {
  readonly #path: string;
  readonly #folder: string;

  private constructor(path: string) {
    this.#path = path;
    this.#folder = dirname(path);
  }

  /** A staging in the folder of `file`, and named after it. */
  static beside(file: string): Staging {
    return new Staging(`${file}.tracefuse-${process.pid}.tmp`);
  }

  /** Whether `path` is one of the links of a commit, and not one that the user made. */
  static leadsInto(path: string): boolean {
    return entryAt(path)?.isSymbolicLink() === true && isStaging(dirname(dirname(readlinkSync(path))));
  }

  static #in(folder: string) {
    return listing(folder).flatMap((entry) => {
      const [, name, pid] = STAGING_NAME.exec(entry) ?? [];
      return name ? [{ name, isLive: isAnotherProcess(Number(pid)), staging: new Staging(join(folder, entry)) }] : [];
    });
  }

  /** Tidies up after commands that were killed in `folder`, as they wrote any of `names` or as they committed. */
  static recover(folder: string, names: readonly string[]): void {
    for (const { name, isLive, staging } of Staging.#in(folder)) {
      if (!isLive && (names.includes(name) || staging.#isCommitting())) staging.close();
    }
  }

  add(name: string, content: Uint8Array | string): void {
    mkdirSync(this.#at("new"), { recursive: true });
    writeFileSync(this.#at("new", name), content, { flush: true });
  }

  /** Gives each of `names` the file that was added for it, or removes it if none was. `close` must follow. */
  commit(names: readonly string[]): void {
    if (names.length === 1 || !this.#beginCommit()) return this.#commitSingly(names);
    mkdirSync(this.#at("old"));
    for (const name of names) {
      if (existsSync(join(this.#folder, name))) duplicate(join(this.#folder, name), this.#at("old", name));
    }
    for (const name of names) this.#replace(join(this.#folder, name), (swap) => symlinkSync(this.#link(name), swap));
    this.#replace(this.#at("current"), (swap) => symlinkSync("new", swap));
  }

  /** Turns any links back into plain files, old or new as `current` has it, and removes the staging. */
  close(): void {
    const names = new Set([...listing(this.#at("old")), ...listing(this.#at("new"))]);
    for (const name of names) {
      const [path, file] = [join(this.#folder, name), this.#at("current", name)];
      if (!entryAt(path)?.isSymbolicLink() || readlinkSync(path) !== this.#link(name)) continue;
      // Node follows a linked module, and then looks for its files beside it, so those must stay here too.
      if (existsSync(file)) this.#replace(path, (swap) => duplicate(file, swap));
      else rmSync(path);
    }
    rmSync(this.#path, { recursive: true, force: true });
  }

  #at(...steps: string[]): string {
    return join(this.#path, ...steps);
  }

  #link(name: string): string {
    return join(basename(this.#path), "current", name);
  }

  #isCommitting(): boolean {
    return listing(this.#path).includes("current");
  }

  #replace(path: string, make: (swap: string) => void): void {
    rmSync(this.#at("swap"), { force: true });
    make(this.#at("swap"));
    renameSync(this.#at("swap"), path);
  }

  /** Makes `current`, once no other command is committing in this folder. Gives false where links cannot be used. */
  #beginCommit(): boolean {
    // Windows cannot rename over a link to a folder.
    if (process.platform === "win32") return false;
    const deadline = Date.now() + LONGEST_WAIT_MILLISECONDS;
    for (;;) {
      try {
        symlinkSync("old", this.#at("current"));
      } catch (error) {
        if (["ENOSPC", "EDQUOT"].includes((error as NodeJS.ErrnoException).code ?? "")) throw error;
        return false;
      }
      const isBusy = Staging.#in(this.#folder).some(({ isLive, staging }) => isLive && staging.#isCommitting());
      if (!isBusy || Date.now() > deadline) return true;
      rmSync(this.#at("current"));
      // For a random time, so that two which wait for each other come apart.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5 + 20 * Math.random());
    }
  }

  /** The first name, which is the one that refers to the others, is replaced after them. */
  #commitSingly(names: readonly string[]): void {
    const added = names.filter((name) => existsSync(this.#at("new", name)));
    for (const name of added.toReversed()) renameSync(this.#at("new", name), join(this.#folder, name));
    for (const name of names) if (!added.includes(name)) rmSync(join(this.#folder, name), { force: true });
  }
}
