import { basename, resolve } from "node:path";
import { isOwnFile } from "../../compiler/ir/location.ts";
import { type Observer, observeFiles } from "../files/observer.ts";
import { send } from "./messages.ts";
import { listingOf, MISSING, NOT_A_FILE, stampOf } from "./stamps.ts";

// Tells the parent process of a build which files it depends on. That includes files that were not found.

let recordsReads = false;
const sent = new Set<string>();

export const isRecording = (): boolean => recordsReads;

/** Later reads only inspect the output folder, so they are not dependencies. */
export function stopRecordingReads(): void {
  recordsReads = false;
}

/** Leaves out the code of packages, and the paths that Node's module resolution probes on its way up to the root. */
function isWorthWatching(path: string, stamp: string): boolean {
  const plain = path.replaceAll("\\", "/");
  if (stamp === NOT_A_FILE || isOwnFile(plain) || /^\/(?:proc|sys|dev)\//.test(plain)) return false;
  if (/\/node_modules(?:\/|$)/.test(plain)) return stamp !== MISSING && !/\.(?:[cm]?[jt]s|json|map)$/.test(plain);
  return stamp !== MISSING || basename(path) !== "package.json";
}

export const recordAccess: Observer = (access, file) => {
  const kind = access === "probed" ? "read" : access;
  const path = resolve(file);
  if ((kind !== "wrote" && !recordsReads) || sent.has(kind + path)) return;
  sent.add(kind + path);
  if (kind === "wrote") return send({ kind, path });
  const stamp = kind === "listed" ? listingOf(path) : stampOf(path);
  if (kind === "listed" || isWorthWatching(path, stamp)) send({ kind, path, stamp });
};

/** From now on, tells the parent process of each file that this thread reads or writes. */
export function recordFiles(): void {
  recordsReads = true;
  observeFiles(recordAccess);
}
