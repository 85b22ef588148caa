import type { OpKind } from "../../compiler/ir/kinds.ts";
import { checkLimit, LIMITS, UNROLLING_ADVICE } from "../../compiler/ir/limits.ts";
import { callSite, type Location, translateEngineError } from "../../compiler/ir/location.ts";
import { primitiveOf } from "../../compiler/ops/index.ts";

// Limits on tracing, which turn endless recursion or a huge unrolled loop into an error that says what to do.

/** How many traces are recording, each inside the one before. */
let depth = 0;
/** How many ops have been traced since the outermost trace began. */
let tracedOps = 0;

/** Calls `record`, which records one trace. Throws if traces nest too deeply. */
export function withTraceLimits<T>(record: () => T): T {
  if (depth++ === 0) tracedOps = 0;
  try {
    const advice = "Does a function call itself without end? Tracing enters every branch of a lax.cond.";
    checkLimit(depth, LIMITS.traceNesting, () => `Transformations, loops and branches nest ${depth} deep`, advice);
    return record();
  } catch (error) {
    throw translateEngineError(error);
  } finally {
    depth--;
  }
}

const claim = (): string => `Tracing has recorded ${tracedOps} ops`;

/** Counts one op towards the limit. Ops that are replayed from an existing graph are not counted. */
export const countTracedOp = (): void => checkLimit(++tracedOps, LIMITS.tracedOperations, claim, UNROLLING_ADVICE);

const NOWHERE: Location = { position: undefined };

/**
 * Returns the source location for a new op. To save time and memory in a very long trace, only ops that can fail at run time get
 * one.
 */
export function locationForOp(kind: OpKind): Location {
  if (tracedOps < LIMITS.locatedOperations) return callSite();
  const { effect, regions } = primitiveOf(kind);
  return effect || (regions && kind !== "composite") ? callSite() : NOWHERE;
}
