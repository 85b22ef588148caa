import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import type { Tensor } from "../../library/core/tensor.ts";

/** The positions of the inputs that some ops cannot do without, and their names with blanks between. */
export type RequiredInputs = readonly (readonly [positions: readonly number[], ops: string])[];

/** A check that a node has the inputs that `table` lists for its op. An op that is not listed needs its first. */
export function inputCheck(table: RequiredInputs): (op: string, inputs: readonly unknown[]) => void {
  const byOp = new Map(table.flatMap(([positions, ops]) => ops.split(/\s+/).map((op) => [op, positions])));
  return (op, inputs) => requireInputs(inputs, byOp.get(op) ?? [0]);
}

export function requireInputs(inputs: readonly unknown[], positions: readonly number[]): void {
  const missing = positions.find((position) => inputs[position] === undefined);
  if (missing !== undefined) fail("invalid-model", `It needs an input at position ${missing}, but has none there.`);
}

/** Gives `x` back if it has from `least` to `most` axes. `name` is what the op's specification calls it. */
export function requireRank(name: string, x: Tensor, least: number, most = least): Tensor {
  if (x.ndim >= least && x.ndim <= most) return x;
  const wanted = most === least ? least : most === Infinity ? `at least ${least}` : `${least} to ${most}`;
  return fail("shape-mismatch", `Its ${name} must be of rank ${wanted}, but has the shape ${formatShape(x.shape)}.`);
}
