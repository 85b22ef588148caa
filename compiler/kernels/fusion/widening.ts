import { DTYPES, isInteger } from "../../ir/dtype.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Lowering } from "../../ops/lowering.ts";

// A quantized factor is narrow integers that are widened, less a zero point. Stored, it would take four times the
// memory, be made again in each call even from weights, and no longer show how few bits it has.

const widens = ({ kind, inputs, results }: Operation): boolean =>
  kind === "convert" &&
  results[0].type.dtype === "int32" &&
  isInteger(inputs[0].type.dtype) &&
  DTYPES[inputs[0].type.dtype].bits < 32;

/** `lowerings`, in which the ops that widen a factor of a product count as views, so that they are inlined into it. */
export function withWideningAsViews(lowerings: ReadonlyMap<Operation, Lowering>): ReadonlyMap<Operation, Lowering> {
  if (![...lowerings.keys()].some(widens)) return lowerings;
  const wide = new Set<Value>();
  for (const op of lowerings.keys()) {
    const [x, y] = op.inputs;
    const centres = op.kind === "sub" && (wide.has(y) || sizeOf(y.type) !== sizeOf(x.type));
    const keepsNarrow = centres || op.traits.view;
    if (widens(op) || (keepsNarrow && wide.has(x))) wide.add(op.results[0]);
  }
  const changed = new Map(lowerings);
  const inFactor = new Set<Value>();
  for (const [op, lowering] of [...lowerings].reverse()) {
    const inlines = lowering.kind === "element" && inFactor.has(op.results[0]) && wide.has(op.results[0]);
    if (inlines) changed.set(op, { ...lowering, view: true });
    if (inlines || lowering.kind === "contraction") for (const input of op.inputs) inFactor.add(input);
  }
  return changed;
}
