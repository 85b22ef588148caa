import { existsSync, mkdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { addTo } from "../../compiler/ir/maps.ts";
import { causeOf } from "../../formats/bytes/disk.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { refuse } from "../report.ts";
import { holdSignals } from "../signals.ts";
import { Staging } from "./staging.ts";

export type Files = ReadonlyMap<string, Uint8Array | string>;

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
  for (const path of paths) addTo(folders, dirname(path), basename(path));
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
