import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import type { Tensor } from "../../library/core/tensor.ts";

export function requireInputs(inputs: readonly unknown[], positions: readonly number[]): void {
  const missing = positions.find((position) => inputs[position] === undefined);
  if (missing !== undefined) fail("invalid-model", `It needs an input at position ${missing}, but has none there.`);
}

/** Checks that `x` has from `least` to `most` axes, and returns it. `name` is its name in the op's specification. */
export function requireRank(name: string, x: Tensor, least: number, most = least): Tensor {
  if (x.ndim >= least && x.ndim <= most) return x;
  let wanted = `${least} to ${most}`;
  if (most === least) wanted = `${least}`;
  else if (most === Infinity) wanted = `at least ${least}`;
  return fail("shape-mismatch", `Its ${name} must be of rank ${wanted}, but has the shape ${formatShape(x.shape)}.`);
}
