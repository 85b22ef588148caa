import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../core/tensor.ts";
import { stopGradient } from "../../lax/elementwise.ts";
import { filled } from "../../primitives/pointwise.ts";
import { reduceKeepdims } from "../../primitives/reduce.ts";
import { abs1, absSquared, divideByReal, select } from "./matrices.ts";

const SINGLE = { epsilon: 2 ** -23, maxExponent: 128 };
const DOUBLE = { epsilon: 2 ** -52, maxExponent: 1024 };

/** Returns the limits of a dtype that the algorithms compute in. */
export const limitsOf = (dtype: DType) => (dtype === "float64" ? DOUBLE : SINGLE);

/**
 * Returns a power of two to divide by, so that sums of squares of values up to `largest` neither overflow nor
 * underflow. Such a division is exact. It is 1 for values of ordinary size.
 */
export function scalingFor(largest: Tensor): Tensor {
  let unit = filled(largest.type.shape, 1, largest.dtype);
  for (const part of [2, 4, 8]) {
    const step = 2 ** (limitsOf(largest.dtype).maxExponent / part);
    const scaled = largest.div(unit);
    unit = select(scaled.greater(step), unit.mul(step), select(scaled.less(1 / step), unit.div(step), unit));
  }
  return unit;
}

/** Applies `scalingFor` to the largest magnitude of `x` along `axes`, which are kept with size 1. */
export const scalingAlong = (x: Tensor, axes: readonly number[]): Tensor =>
  scalingFor(reduceKeepdims("max", abs1(stopGradient(x)), axes));

/** Returns the Euclidean length along `axes`, which are kept with size 1. It overflows only if the result does. */
export function euclideanLength(x: Tensor, axes: readonly number[]): Tensor {
  const unit = scalingAlong(x, axes);
  return reduceKeepdims("sum", absSquared(divideByReal(x, unit)), axes)
    .sqrt()
    .mul(unit);
}
