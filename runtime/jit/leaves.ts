import { TracefuseError } from "../errors.ts";
import type { Storage } from "../storage.ts";

// The arguments of a jitted call, and the rules of donation that all targets share.

/** The flattened arguments of a call. */
export type Leaves = readonly (Storage | number)[];

/** A donated storage may be overwritten only if the call does not also read it as another argument. */
export const isPassedOnce = (leaves: Leaves, leaf: Storage): boolean =>
  leaves.indexOf(leaf) === leaves.lastIndexOf(leaf);

/** Whether `error` was raised while compiled code ran, which may have printed or overwritten a donated argument. */
export const failedWhileRunning = (error: unknown): boolean =>
  error instanceof TracefuseError && (error.code === "check-failed" || error.code === "timeout");
