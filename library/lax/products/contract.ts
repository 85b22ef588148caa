import type { Attributes } from "../../../compiler/ir/attributes.ts";
import { productOf } from "../../../compiler/ir/dim.ts";
import type { OpKind } from "../../../compiler/ir/kinds.ts";
import { axesOf, omit, pick } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { apply } from "../../core/dispatch.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { boolToInt32 } from "../../primitives/pointwise.ts";
import { mayMatch, reshape, transpose, unifyAxes } from "../../primitives/views.ts";

/** Applies the primitive `matmul` or `conv`. For bools, the result says whether any product is true. */
export const sumOfProducts = (kind: OpKind, x: Tensor, y: Tensor, attributes?: Attributes): Tensor =>
  cast(apply(kind, [boolToInt32(x), boolToInt32(y)], attributes), x.dtype);

/** Axes of the left operand, and the matching axes of the right one. */
export type AxisPairs = readonly [left: readonly number[], right: readonly number[]];

/**
 * Contracts the `summed` axes with one matmul. The result has the batch axes, the remaining axes of `x`, and those of
 * `y`.
 */
export function contract(caller: string, x: Tensor, y: Tensor, summed: AxisPairs, batch: AxisPairs = [[], []]): Tensor {
  for (const [what, [left, right]] of Object.entries({ inner: summed, batch })) {
    if (mayMatch(pick(x.shape, left), pick(y.shape, right))) continue;
    shapeMismatch(caller, `the ${what} sizes to agree`, [x.shape, y.shape]);
  }
  const paired = [0, 1].map((side) => [...batch[side], ...summed[side]]);
  const [a, b] = unifyAxes(x, paired[0], y, paired[1]);
  const rows = omit(axesOf(a.shape), paired[0]);
  const columns = omit(axesOf(b.shape), paired[1]);
  const matrices = (operand: Tensor, leading: readonly number[], ...groups: (readonly number[])[]): Tensor => {
    const { shape } = operand.type;
    const merged = groups.map((axes) => productOf(pick(shape, axes)));
    return reshape(transpose(operand, [...leading, ...groups.flat()]), [...pick(shape, leading), ...merged]);
  };
  const product = sumOfProducts(
    "matmul",
    matrices(a, batch[0], rows, summed[0]),
    matrices(b, batch[1], summed[1], columns),
  );
  return reshape(product, [...pick(a.shape, [...batch[0], ...rows]), ...pick(b.shape, columns)]);
}
