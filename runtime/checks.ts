import { TracefuseError } from "./errors.ts";
import type { CheckSite } from "./manifest.ts";

// The first check that fails in a call writes the status word: (its index in the manifest << FLAG_BITS) | flags.
export const NAN_FLAG = 1;
export const INFINITY_FLAG = 2;
export const FLAG_BITS = 2;

export function checkFailure({ message, position }: CheckSite, flags: number): TracefuseError {
  const found = flags === NAN_FLAG ? "NaN" : flags === INFINITY_FLAG ? "Inf" : "Inf and NaN";
  return new TracefuseError("check-failed", `${message} : Tensor had ${found} values`, position);
}

/** Returns the error for a nonzero status word. */
export const statusFailure = (checks: readonly CheckSite[], status: number): TracefuseError =>
  checkFailure(checks[status >> FLAG_BITS], status & (NAN_FLAG | INFINITY_FLAG));
