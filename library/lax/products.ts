import { checkAxes, checkList, checkOptions, type NoOptions } from "../core/arguments.ts";
import { promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { type AxisPairs, contract } from "./contract.ts";

/** `[[lhsContracting, rhsContracting], [lhsBatch, rhsBatch]]`, each a list of axes. */
export type DotDimensionNumbers = readonly (readonly (readonly number[])[])[];

/** Sums products over pairs of axes. The result has the batch axes, the rest of `lhs`, and the rest of `rhs`. */
export function dotGeneral(
  lhs: TensorLike,
  rhs: TensorLike,
  dimensionNumbers: DotDimensionNumbers,
  options?: NoOptions,
): Tensor {
  const caller = "lax.dotGeneral";
  checkOptions(caller, options, []);
  const [x, y] = promote(caller, [lhs, rhs]);
  const [summed, batch] = checkList(caller, "dimension numbers", dimensionNumbers, 2).map((pair): AxisPairs => {
    const [left, right] = checkList(caller, "dimension numbers", pair, 2);
    return [checkAxes(caller, left, x.ndim), checkAxes(caller, right, y.ndim)];
  });
  for (const [side, { ndim }] of [x, y].entries()) checkAxes(caller, [...batch[side], ...summed[side]], ndim);
  return contract(caller, x, y, summed, batch);
}
