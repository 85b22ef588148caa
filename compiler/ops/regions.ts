import { GraphBuilder } from "../ir/builder.ts";
import type { Conditions } from "../ir/conditions.ts";
import type { Dialect, Graph, Operation, Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { hasEffect } from "../ir/operations.ts";
import { formatType, type TensorType } from "../ir/types.ts";
import { Emitter } from "./emitter.ts";
import { countOf, either, type Mask } from "./masks.ts";
import { withoutDeadCode } from "./walk.ts";

// What the rules of loops and branches share: making regions out of other regions.

/** What a new region takes from the one that it stands in for. `Emitter.header` makes one from a name. */
export interface RegionHeader {
  readonly name: string;
  readonly dialect: Dialect;
}

/** A region whose parameters come in `groups`, and whose results are what `body` emits. */
export function buildRegion(
  { name, dialect }: RegionHeader,
  groups: readonly (readonly TensorType[])[],
  body: (b: Emitter, ...groups: Value[][]) => readonly Value[],
): Graph {
  const b = new Emitter(new GraphBuilder(name, dialect));
  const parameters = groups.map((types) => types.map((type) => b.builder.addParameter(type)));
  return withoutDeadCode(b.builder.finalize(body(b, ...parameters)));
}

const mayNotEnd = (op: Operation): boolean =>
  op.kind === "while" || op.regions.some((region) => region.operations.some(mayNotEnd));

/** Whether running `op` where the program would not have run it can go unnoticed. */
export const isHarmless = (op: Operation): boolean => !hasEffect(op) && !mayNotEnd(op);

/**
 * Grows a mask over a loop's state until one more iteration adds nothing. `step` transforms the body under a mask, and
 * says which of the next state is then marked.
 */
export function fixedPoint<T>(initial: Mask, step: (state: Mask) => [made: T, next: Mask]): [made: T, state: Mask] {
  for (let state = initial; ; ) {
    const [made, next] = step(state);
    const grown = either(state, next);
    if (countOf(grown) === countOf(state)) return [made, state];
    state = grown;
  }
}

/** Throws unless `got` are the types `wanted`. `what` names the values, as in "The operands of cond". */
export function checkTypes(
  what: string,
  got: readonly TensorType[],
  wanted: readonly TensorType[],
  sizes: Conditions,
): void {
  const counted = got.length === wanted.length;
  const sameDTypes = counted && got.every(({ dtype }, i) => dtype === wanted[i].dtype);
  if (sameDTypes && got.every(({ shape }, i) => sizes.sameShape(shape, wanted[i].shape))) return;
  const [is, should] = [got, wanted].map((types) => types.map(formatType).join(", "));
  fail(counted && !sameDTypes ? "dtype-mismatch" : "shape-mismatch", `${what} should be (${should}), but are (${is}).`);
}
