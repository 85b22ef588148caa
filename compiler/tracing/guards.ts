import type { Sizes } from "../../runtime/sizes.ts";
import {
  allOf,
  type Condition,
  formatCondition,
  holdsAt,
  negate,
  staticTruthOf,
  substituteCondition,
} from "../ir/conditions.ts";
import { isDataCondition } from "../ir/data-sizes.ts";
import { type Dim, substituteDim, symbolsOf } from "../ir/dim.ts";
import { findSizes } from "./find-sizes.ts";

// What an imported model computes can depend on a size: an axis of length 1 broadcasts, and a 0 in a Reshape copies an
// input size. A trace picks one answer to each such question and records it as a guard. A call whose sizes fail a guard
// gets another trace, called a variant. See docs/internals/sizes.md.

export interface Guard {
  readonly condition: Condition;
  /** Whether this is the answer that a trace picks when it has no example sizes. */
  readonly usual: boolean;
  /**
   * Set if the graph need not check the guard: where the guard fails, the graph is still right or already rejects the
   * call.
   */
  readonly implied?: boolean;
}

/** The guards of the trace in progress. */
interface GuardScope {
  /** The sizes that the trace must be valid for. Without them, every question gets its usual answer. */
  readonly example: Sizes | undefined;
  readonly guards: Map<string, Guard>;
  /** The conditions under which no symbolic size broadcasts. It is `undefined` in a trace that lets any broadcast. */
  readonly noBroadcast: Condition[] | undefined;
}

let scope: GuardScope | undefined;

/**
 * The value of `size` when the named sizes are large, distinct and divisible by any small number. For `min(1, n)` it is
 * 1.
 */
export function typicalValue(size: Dim): number {
  const names = symbolsOf(size).sort();
  return substituteDim(size, (name) => 5040 * (names.indexOf(name) + 1)) as number;
}

function recordGuard(guard: Guard): void {
  const key = formatCondition(guard.condition);
  if (!guard.implied || !scope?.guards.has(key)) scope?.guards.set(key, guard);
}

/**
 * Answers whether `condition` holds in this trace, and records the answer as a guard. `usual` is the answer for most
 * calls. Data sizes have no variants, so a condition on one always gets `usual`, and the caller must emit a check for
 * it.
 */
export function decide(condition: Condition, usual: boolean, implied = false): boolean {
  const truth = staticTruthOf(condition);
  if (truth !== undefined) return truth;
  if (isDataCondition(condition)) return usual;
  const holds = scope?.example ? holdsAt(condition, scope.example) : usual;
  recordGuard({ condition: holds ? condition : negate(condition), usual: holds === usual, implied });
  return holds;
}

/** Whether a variant that was traced under `guards` can be reused with its named sizes set to `sizes`. */
export const passesGuards = (guards: readonly Guard[], sizes: ReadonlyMap<string, Dim>): boolean =>
  guards.every(({ condition, usual, implied }) => decide(substituteCondition(condition, sizes), usual, implied));

/**
 * The example sizes for tracing an inner function whose named sizes are `sizes`. Those may mention sizes of the current
 * trace.
 */
export function exampleFor(sizes: ReadonlyMap<string, Dim>): Sizes | undefined {
  const example = new Map(scope?.example);
  for (const [name, size] of sizes) {
    const value = substituteDim(size, (outer) => scope?.example?.get(outer));
    if (typeof value !== "number") return undefined;
    example.set(name, value);
  }
  return example.size > 0 ? example : undefined;
}

/**
 * Whether this trace may assume `condition`, which says that a symbolic size does not broadcast. A variant for each
 * combination of these would be too many, so there are only two: one trace assumes all of them, and the other none.
 * Data sizes have no variants, so a condition on one is assumed only if `findSizes` finds no counterexample.
 */
export function assumesNoBroadcast(condition: Condition): boolean {
  if (isDataCondition(condition)) return !findSizes([], [negate(condition)]);
  if (scope && !scope.noBroadcast) return false;
  if (staticTruthOf(condition) === undefined) {
    scope?.noBroadcast?.push(condition);
    recordGuard({ condition, usual: true, implied: true });
  }
  return true;
}

/** What a trace returned or threw, and the guards under which it would do the same again. */
export type GuardedTrace<T> = { readonly guards: readonly Guard[] } & (
  | { readonly value: T }
  | { readonly error: unknown }
);

/**
 * Calls `trace` with `example` answering its questions, and collects its guards. If the example turns out to broadcast
 * a symbolic size, it traces again with `broadcasts` as the guard of the variant in which any size may broadcast.
 */
export function traceWithGuards<T>(example: Sizes | undefined, trace: () => T, broadcasts?: Guard): GuardedTrace<T> {
  const outer = scope;
  const guards = new Map(broadcasts ? [["", broadcasts]] : []);
  const noBroadcast: Condition[] = [];
  let outcome: { value: T } | { error: unknown };
  scope = { example, guards, noBroadcast: broadcasts ? undefined : noBroadcast };
  try {
    outcome = { value: trace() };
  } catch (error) {
    outcome = { error };
  }
  scope = outer;
  const fitsExample = !example || noBroadcast.every((condition) => holdsAt(condition, example));
  if (fitsExample) return { ...outcome, guards: [...guards.values()] };
  return traceWithGuards(example, trace, { condition: negate(allOf(noBroadcast)), usual: false, implied: true });
}
