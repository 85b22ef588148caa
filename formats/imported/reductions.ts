import { isInteger } from "../../compiler/ir/dtype.ts";
import { omit } from "../../compiler/ir/types.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { scalingAlong } from "../../library/linalg/algorithms/scaling.ts";
import { lax, np } from "../../library/namespaces.ts";
import { countAlong, extremeOrIdentity } from "../../library/primitives/reduce.ts";
import { narrow, reshape, restoreAxes } from "../../library/primitives/views.ts";

// Reductions as ONNX and TensorFlow define them. Unlike NumPy's, they keep the dtype and accept an empty axis.

export interface ReduceAxes {
  readonly axis: number[];
  readonly keepdims: boolean;
}

export const sum = (x: Tensor, along: ReduceAxes): Tensor => np.sum(x, { ...along, dtype: x.dtype });

export const product = (x: Tensor, along: ReduceAxes): Tensor => np.prod(x, { ...along, dtype: x.dtype });

/** The mean of integers is truncated. Their sum may not fit their dtype, but the mean is still exact. */
export function mean(x: Tensor, along: ReduceAxes): Tensor {
  if (!isInteger(x.dtype)) return np.mean(x, along);
  const count = countAlong(x, along.axis, "int64");
  if (x.dtype !== "int64") return lax.div(sum(x.astype("int64"), along), count).astype(x.dtype);
  // No dtype is wider, so each term is divided first.
  const [quotients, remainders] = np.divmod(x, count);
  const [carry, rest] = np.divmod(sum(remainders, along), count);
  const floor = sum(quotients, along).add(carry);
  return np.where(np.logicalAnd(floor.less(0), rest.notEqual(0)), floor.add(1), floor);
}

/** A max or min reduction that returns the identity for an empty axis. */
export const extreme =
  (kind: "max" | "min") =>
  (x: Tensor, { axis, keepdims }: ReduceAxes): Tensor => {
    const axes = axis.toSorted((a, b) => a - b);
    const result = extremeOrIdentity(kind, x, axes);
    return keepdims ? restoreAxes(result, x.type.shape, axes) : result;
  };

/** Wraps a compound reduction so that integers are reduced in float64, where no intermediate overflows or truncates. */
export const inFloats =
  (f: (x: Tensor, along: ReduceAxes) => Tensor) =>
  (x: Tensor, along: ReduceAxes): Tensor =>
    f(isInteger(x.dtype) ? x.astype("float64") : x, along).astype(x.dtype);

/** A divisor for `x` that keeps the sum of its `p`th powers along `axis` from overflowing or underflowing. */
function scaleFor(x: Tensor, axis: number[], p: number): Tensor {
  const largest = extreme("max")(lax.stopGradient(x).abs(), { axis, keepdims: true });
  // Dividing by a power of two is exact, but for p > 2 it does not bring the largest element close enough to 1.
  if (p <= 2) return scalingAlong(largest, []);
  return np.where(np.logicalAnd(np.isfinite(largest), largest.greater(0)), largest, 1);
}

const withAxes = (kept: Tensor, { axis, keepdims }: ReduceAxes): Tensor =>
  keepdims ? kept : reshape(kept, omit(kept.shape, axis));

/** The `p`-norm. No intermediate overflows or underflows unless the result does. */
export function norm(x: Tensor, along: ReduceAxes, p = 2): Tensor {
  const sizes = x.abs();
  if (p === 1) return sum(sizes, along);
  const scale = scaleFor(sizes, along.axis, p);
  const powers = sum(sizes.div(scale).pow(p), { ...along, keepdims: true });
  return withAxes((p === 2 ? powers.sqrt() : powers.pow(1 / p)).mul(scale), along);
}

/** `log(sum(x))`, even where the sum itself would overflow. */
export function logSum(x: Tensor, along: ReduceAxes): Tensor {
  const scale = scaleFor(x, along.axis, 1);
  const total = sum(x.div(scale), { ...along, keepdims: true });
  return withAxes(total.log().add(scale.log()), along);
}

/** Divides each vector along `axis` by its `p`-norm. A vector of zeros is unchanged. */
export function unitVectors(x: Tensor, axis: number, p: 1 | 2): Tensor {
  const scaled = x.div(scaleFor(x, [axis], p));
  const powers = sum(p === 1 ? scaled.abs() : scaled.square(), { axis: [axis], keepdims: true });
  const safe = np.where(powers.equal(0), 1, powers);
  return scaled.div(p === 1 ? safe : safe.sqrt());
}

interface CumulativeOptions {
  readonly axis: number;
  readonly reverse: boolean;
  /** Whether each total leaves out its own element. */
  readonly exclusive: boolean;
}

export function cumulative(
  kind: "cumsum" | "cumprod",
  x: Tensor,
  { axis, reverse, exclusive }: CumulativeOptions,
): Tensor {
  if (!exclusive) return lax[kind](x, { axis, reverse });
  const widths = x.shape.map(() => [0, 0, 0]).with(axis, reverse ? [0, 1, 0] : [1, 0, 0]);
  const shifted = narrow(lax.pad(x, kind === "cumsum" ? 0 : 1, widths), axis, reverse ? 1 : 0, x.shape[axis]);
  return lax[kind](shifted, { axis, reverse });
}
