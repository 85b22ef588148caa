import { isInteger } from "../../compiler/ir/dtype.ts";
import { omit } from "../../compiler/ir/types.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { unitOf } from "../../library/linalg/algorithms/scaling.ts";
import { lax, np } from "../../library/namespaces.ts";
import { countAlong, extremeOrIdentity } from "../../library/primitives/reduce.ts";
import { keepAxes, narrow, reshape } from "../../library/primitives/views.ts";

// Reductions as other frameworks have them: unlike NumPy's, they keep the dtype and take an empty axis.

export interface Along {
  readonly axis: number[];
  readonly keepdims: boolean;
}

export const sum = (x: Tensor, along: Along): Tensor => np.sum(x, { ...along, dtype: x.dtype });

export const product = (x: Tensor, along: Along): Tensor => np.prod(x, { ...along, dtype: x.dtype });

/** The mean of integers is truncated. Their sum may not fit their dtype, but the mean is still exact. */
export function mean(x: Tensor, along: Along): Tensor {
  if (!isInteger(x.dtype)) return np.mean(x, along);
  const count = countAlong(x, along.axis, "int64");
  if (x.dtype !== "int64") return lax.div(sum(x.astype("int64"), along), count).astype(x.dtype);
  // No dtype is wider, so each term is divided first.
  const [quotients, remainders] = np.divmod(x, count);
  const [carry, rest] = np.divmod(sum(remainders, along), count);
  const floor = sum(quotients, along).add(carry);
  return np.where(np.logicalAnd(floor.less(0), rest.notEqual(0)), floor.add(1), floor);
}

/** An empty axis gives the identity. */
export const extreme =
  (kind: "max" | "min") =>
  (x: Tensor, { axis, keepdims }: Along): Tensor => {
    const axes = axis.toSorted((a, b) => a - b);
    const result = extremeOrIdentity(kind, x, axes);
    return keepdims ? keepAxes(result, x.type.shape, axes) : result;
  };

/** A reduction of several steps, which for integers runs in float64 so that no step overflows or truncates. */
export const inFloats =
  (f: (x: Tensor, along: Along) => Tensor) =>
  (x: Tensor, along: Along): Tensor =>
    f(isInteger(x.dtype) ? x.astype("float64") : x, along).astype(x.dtype);

/** What to divide `x` by, so that the sum of its `p`th powers along `axis` neither overflows nor vanishes. */
function scaleFor(x: Tensor, axis: number[], p: number): Tensor {
  const largest = extreme("max")(lax.stopGradient(x).abs(), { axis, keepdims: true });
  // A power of two divides exactly, but comes close enough to the largest element only for squares.
  if (p <= 2) return unitOf(largest, []);
  return np.where(np.logicalAnd(np.isfinite(largest), largest.greater(0)), largest, 1);
}

const withAxes = (kept: Tensor, { axis, keepdims }: Along): Tensor =>
  keepdims ? kept : reshape(kept, omit(kept.shape, axis));

/** The `p`-norm. It overflows or vanishes only if the result does. */
export function norm(x: Tensor, along: Along, p = 2): Tensor {
  const sizes = x.abs();
  if (p === 1) return sum(sizes, along);
  const scale = scaleFor(sizes, along.axis, p);
  const powers = sum(sizes.div(scale).pow(p), { ...along, keepdims: true });
  return withAxes((p === 2 ? powers.sqrt() : powers.pow(1 / p)).mul(scale), along);
}

/** The logarithm of a sum, which itself may overflow. */
export function logSum(x: Tensor, along: Along): Tensor {
  const scale = scaleFor(x, along.axis, 1);
  return withAxes(
    sum(x.div(scale), { ...along, keepdims: true })
      .log()
      .add(scale.log()),
    along,
  );
}

/** Each vector along `axis` over its `p`-norm. A vector of zeros stays as it is. */
export function unitVectors(x: Tensor, axis: number, p: 1 | 2): Tensor {
  const scaled = x.div(scaleFor(x, [axis], p));
  const powers = sum(p === 1 ? scaled.abs() : scaled.square(), { axis: [axis], keepdims: true });
  const safe = np.where(powers.equal(0), 1, powers);
  return scaled.div(p === 1 ? safe : safe.sqrt());
}

interface Running {
  readonly axis: number;
  readonly reverse: boolean;
  /** Whether each total stops short of its own element. */
  readonly exclusive: boolean;
}

export function runningTotals(kind: "cumsum" | "cumprod", x: Tensor, { axis, reverse, exclusive }: Running): Tensor {
  if (!exclusive) return lax[kind](x, { axis, reverse });
  const widths = x.shape.map(() => [0, 0, 0]).with(axis, reverse ? [0, 1, 0] : [1, 0, 0]);
  const shifted = narrow(lax.pad(x, kind === "cumsum" ? 0 : 1, widths), axis, reverse ? 1 : 0, x.shape[axis]);
  return lax[kind](shifted, { axis, reverse });
}
