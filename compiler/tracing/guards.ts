import type { Sizes } from "../../runtime/sizes.ts";
import {
  allOf,
  type Condition,
  formatCondition,
  holdsAt,
  negate,
  substituteCondition,
  truthOf,
} from "../ir/conditions.ts";
import { isDataCondition } from "../ir/data-sizes.ts";
import { type Dim, substituteDim, symbolsOf } from "../ir/dim.ts";
import { findSizes } from "./find-sizes.ts";

// What an imported model does can hang on a size: an axis of 1 broadcasts, and a 0 in a Reshape copies. A trace takes one
// side of each such question, and notes it as a guard. Sizes that fail a guard get a trace of their own, called a variant.

export interface Guard {
  readonly condition: Condition;
  /** Whether this is the side that a trace takes when it has no example. */
  readonly usual: boolean;
  /** Set if the graph is right or refuses the call on either side, so that it need not state the guard. */
  readonly implied?: boolean;
}

/** The guards of the trace in progress. */
interface Scope {
  /** The sizes that the trace must serve. Without them it serves the usual ones. */
  readonly example: Sizes | undefined;
  readonly guards: Map<string, Guard>;
  /** The conditions under which no symbolic size broadcasts. It is `undefined` in a trace that lets any broadcast. */
  readonly noBroadcast: Condition[] | undefined;
}

let scope: Scope | undefined;

/** The value of `size` where the named sizes are large and unrelated. That of `min(1, n)` is 1. */
export function typicalValue(size: Dim): number {
  const names = symbolsOf(size).sort();
  return substituteDim(size, (name) => 5040 * (names.indexOf(name) + 1)) as number;
}

function note(guard: Guard): void {
  const key = formatCondition(guard.condition);
  if (!guard.implied || !scope?.guards.has(key)) scope?.guards.set(key, guard);
}

/**
 * Whether `condition` holds for the sizes that this trace serves. `usual` is the answer for most calls. No variant can
 * serve a data size, so for one of those the answer is `usual`, and the caller's graph must check that.
 */
export function decide(condition: Condition, usual: boolean, implied = false): boolean {
  const truth = truthOf(condition);
  if (truth !== undefined) return truth;
  if (isDataCondition(condition)) return usual;
  const holds = scope?.example ? holdsAt(condition, scope.example) : usual;
  note({ condition: holds ? condition : negate(condition), usual: holds === usual, implied });
  return holds;
}

/** Whether a variant that was traced under `guards` serves the present trace or call, where its named sizes are `sizes`. */
export const passesGuards = (guards: readonly Guard[], sizes: ReadonlyMap<string, Dim>): boolean =>
  guards.every(({ condition, usual, implied }) => decide(substituteCondition(condition, sizes), usual, implied));

/** An example for a function that is called with `sizes`, which may be those of the present trace. */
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
 * Whether this trace assumes `condition`, which says that a symbolic size does not broadcast. One trace assumes all such
 * conditions and one other none, since a variant for each mixture of them would be too many. One on a data size has no
 * variant, so it is assumed only if a search finds no size that fails it.
 */
export function assumesNoBroadcast(condition: Condition): boolean {
  if (isDataCondition(condition)) return !findSizes([], [negate(condition)]);
  if (scope && !scope.noBroadcast) return false;
  if (truthOf(condition) === undefined) {
    scope?.noBroadcast?.push(condition);
    note({ condition, usual: true, implied: true });
  }
  return true;
}

/** What a trace gave or threw, and the sizes for which it would do the same. */
export type Attempt<T> = { readonly guards: readonly Guard[] } & ({ readonly value: T } | { readonly error: unknown });

/** Calls `trace` so that its guards hold at `example`. `broadcasts` is the guard of a trace that lets any size broadcast. */
export function attemptAt<T>(example: Sizes | undefined, trace: () => T, broadcasts?: Guard): Attempt<T> {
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
  if (!example || noBroadcast.every((condition) => holdsAt(condition, example)))
    return { ...outcome, guards: [...guards.values()] };
  return attemptAt(example, trace, { condition: negate(allOf(noBroadcast)), usual: false, implied: true });
}
