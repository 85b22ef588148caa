import { floorDivDims, mulDims } from "../../compiler/ir/dim.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkAxis, checkOptions } from "../core/arguments.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op, toFloat } from "../primitives/pointwise.ts";
import { narrow, reshape } from "../primitives/views.ts";

/** Returns the first half of `x` along an axis, by default the last, times the sigmoid of the second half. */
export function glu(x: TensorLike, options?: { readonly axis?: number }): Tensor {
  const caller = "nn.glu";
  const a = toFloat(caller, x);
  const { axis: given = -1 } = checkOptions(caller, options, ["axis"]);
  const axis = checkAxis(caller, given, a.ndim);
  const { shape } = a.type;
  const size = shape[axis];
  if (typeof size === "number" && size % 2 !== 0) shapeMismatch(caller, `an even size on axis ${axis}`, [shape]);
  const half = floorDivDims(size, 2);
  // For a symbolic size, this reshape is what checks that it is even.
  const even = reshape(a, shape.with(axis, mulDims(half, 2)));
  return op("mul", narrow(even, axis, 0, half), op("logistic", narrow(even, axis, half, half)));
}
