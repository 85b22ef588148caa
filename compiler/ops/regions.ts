import { GraphBuilder } from "../ir/builder.ts";
import type { Conditions } from "../ir/conditions.ts";
import type { Dialect, Graph, Operation, Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { hasEffect } from "../ir/operations.ts";
import { formatTypes, type TensorType } from "../ir/types.ts";
import { Emitter } from "./emitter.ts";
import { countTrue, type Mask, unionMasks } from "./masks.ts";
import { withoutDeadCode } from "./walk.ts";

// Helpers for the rules of loops and branches, which build new regions out of old ones.

/** The name and dialect of a new region. Pass the `Graph` that it replaces, or use `Emitter.regionHeader`. */
export interface RegionHeader {
  readonly name: string;
  readonly dialect: Dialect;
}

/** Builds a region. `groups` are the types of its parameters, and `body` receives their values in the same groups. */
export function buildRegion(
  { name, dialect }: RegionHeader,
  groups: readonly (readonly TensorType[])[],
  body: (b: Emitter, ...groups: Value[][]) => readonly Value[],
): Graph {
  const b = new Emitter(new GraphBuilder(name, dialect));
  const parameters = groups.map((types) => types.map((type) => b.builder.addParameter(type)));
  return withoutDeadCode(b.builder.finalize(body(b, ...parameters)));
}

const mayNotTerminate = (op: Operation): boolean =>
  op.kind === "while" || op.regions.some((region) => region.operations.some(mayNotTerminate));

/** Whether it is safe to run `op` where the program would not have: it has no effect, and it always terminates. */
export const isSpeculatable = (op: Operation): boolean => !hasEffect(op) && !mayNotTerminate(op);

/**
 * Finds which parts of a loop's state a transform affects. If only `x` has a tangent at first and the body computes `y
 * = y + x`, then `y` needs one too. `step` transforms the body under a mask, and returns the result with the mask of
 * the body's outputs. The mask grows until it no longer changes.
 */
export function fixedPoint<T>(initial: Mask, step: (state: Mask) => [result: T, next: Mask]): [result: T, state: Mask] {
  for (let state = initial; ; ) {
    const [result, next] = step(state);
    const grown = unionMasks(state, next);
    if (countTrue(grown) === countTrue(state)) return [result, state];
    state = grown;
  }
}

/** Throws unless the types `actual` match `expected`. `what` names the values, as in "The operands of cond". */
export function checkTypes(
  what: string,
  actual: readonly TensorType[],
  expected: readonly TensorType[],
  sizes: Conditions,
): void {
  const sameCount = actual.length === expected.length;
  const sameDTypes = sameCount && actual.every(({ dtype }, i) => dtype === expected[i].dtype);
  if (sameDTypes && actual.every(({ shape }, i) => sizes.sameShape(shape, expected[i].shape))) return;
  const code = sameCount && !sameDTypes ? "dtype-mismatch" : "shape-mismatch";
  fail(code, `${what} should be (${formatTypes(expected)}), but are (${formatTypes(actual)}).`);
}
