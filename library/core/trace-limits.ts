import type { OpKind } from "../../compiler/ir/kinds.ts";
import { checkLimit, LIMITS, ROLL_UP } from "../../compiler/ir/limits.ts";
import { callSite, type Location, withCode } from "../../compiler/ir/location.ts";
import { primitiveOf } from "../../compiler/ops/index.ts";

/** How many traces are recording, each inside the one before. */
let depth = 0;
/** The ops that have been written since the outermost of them began. */
let written = 0;

/** Calls `record`, which makes one trace. */
export function withinLimits<T>(record: () => T): T {
  if (depth++ === 0) written = 0;
  try {
    const advice = "Does a function call itself without end? Tracing enters every branch of a lax.cond.";
    checkLimit(depth, LIMITS.traceNesting, () => `Transformations, loops and branches nest ${depth} deep`, advice);
    return record();
  } catch (error) {
    throw withCode(error);
  } finally {
    depth--;
  }
}

const claim = (): string => `Tracing has recorded ${written} ops`;

/** Counts an op that the running code has written, unlike one that is replayed from a graph. */
export const countWritten = (): void => checkLimit(++written, LIMITS.tracedOperations, claim, ROLL_UP);

const NOWHERE: Location = { position: undefined };

/** The line of an op that is being written. In a very long trace, only an op that may fail as it runs keeps one. */
export function siteOf(kind: OpKind): Location {
  if (written < LIMITS.locatedOperations) return callSite();
  const { effect, regions } = primitiveOf(kind);
  return effect || (regions && kind !== "composite") ? callSite() : NOWHERE;
}
