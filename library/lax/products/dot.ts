import { range } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxes, checkList, checkOptions } from "../../core/arguments.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { type AxisPairs, contract } from "./contract.ts";
import { inProductType, PRODUCT_OPTIONS, type ProductOptions } from "./options.ts";

/** `[[lhsContracting, rhsContracting], [lhsBatch, rhsBatch]]`, each a list of axes. */
export type DotDimensionNumbers = readonly (readonly (readonly number[])[])[];

function contractPairs(caller: string, x: Tensor, y: Tensor, dimensionNumbers: DotDimensionNumbers): Tensor {
  const [summed, batch] = checkList(caller, "dimension numbers", dimensionNumbers, 2).map((pair): AxisPairs => {
    const [left, right] = checkList(caller, "dimension numbers", pair, 2);
    return [checkAxes(caller, left, x.ndim), checkAxes(caller, right, y.ndim)];
  });
  for (const [side, { ndim }] of [x, y].entries()) checkAxes(caller, [...batch[side], ...summed[side]], ndim);
  return contract(caller, x, y, summed, batch);
}

/**
 * Returns the sum of products over pairs of axes. The result has the batch axes, the remaining axes of `lhs`, and those
 * of `rhs`.
 */
export function dotGeneral(
  lhs: TensorLike,
  rhs: TensorLike,
  dimensionNumbers: DotDimensionNumbers,
  options?: ProductOptions,
): Tensor {
  const caller = "lax.dotGeneral";
  const settings = checkOptions(caller, options, PRODUCT_OPTIONS);
  return inProductType(caller, [lhs, rhs], settings, (x, y) => contractPairs(caller, x, y, dimensionNumbers));
}

export interface DotOptions extends ProductOptions {
  /** The axes to pair, as for `dotGeneral`. */
  readonly dimensionNumbers?: DotDimensionNumbers | null;
}

/** Returns the product of vectors and matrices, or `dotGeneral` if `dimensionNumbers` is given. */
export function dot(lhs: TensorLike, rhs: TensorLike, options?: DotOptions): Tensor {
  const settings = checkOptions("lax.dot", options, ["dimensionNumbers", ...PRODUCT_OPTIONS]);
  return inProductType("lax.dot", [lhs, rhs], settings, (x, y) => {
    if (settings.dimensionNumbers) return contractPairs("lax.dot", x, y, settings.dimensionNumbers);
    if ([x, y].some(({ ndim }) => ndim < 1 || ndim > 2))
      shapeMismatch("lax.dot", "vectors or matrices", [x.shape, y.shape]);
    return contract("lax.dot", x, y, [[x.ndim - 1], [0]]);
  });
}

/** Returns the products of two batches of matrices, which do not broadcast. */
export function batchMatmul(lhs: TensorLike, rhs: TensorLike, options?: Pick<ProductOptions, "precision">): Tensor {
  const caller = "lax.batchMatmul";
  return inProductType(caller, [lhs, rhs], checkOptions(caller, options, ["precision"]), (x, y) => {
    if (x.ndim < 2 || y.ndim !== x.ndim) shapeMismatch(caller, "two or more axes, as many in each", [x.shape, y.shape]);
    const batch = range(0, x.ndim - 2);
    return contract(caller, x, y, [[x.ndim - 1], [x.ndim - 2]], [batch, batch]);
  });
}
