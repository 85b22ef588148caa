import { productOf } from "../../compiler/ir/dim.ts";
import { isInteger } from "../../compiler/ir/dtype.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { lax, np } from "../../library/namespaces.ts";
import { reduce, reduceKeeping } from "../../library/primitives/reduce.ts";
import { narrow } from "../../library/primitives/views.ts";

// Reductions as other frameworks have them: unlike NumPy's, they keep the dtype and take an empty axis.

export interface Along {
  readonly axis: number[];
  readonly keepdims: boolean;
}

export const sum = (x: Tensor, along: Along): Tensor => np.sum(x, { ...along, dtype: x.dtype });

export const product = (x: Tensor, along: Along): Tensor => np.prod(x, { ...along, dtype: x.dtype });

/** The mean of integers is truncated. */
export function mean(x: Tensor, along: Along): Tensor {
  if (!isInteger(x.dtype)) return np.mean(x, along);
  const wide = x.dtype === "int64" || x.dtype.endsWith("32") ? x : x.astype("int32");
  return lax.div(sum(wide, along), productOf(along.axis.map((axis) => x.shape[axis]))).astype(x.dtype);
}

/** An empty axis gives the identity. */
export const extreme =
  (kind: "max" | "min") =>
  (x: Tensor, { axis, keepdims }: Along): Tensor =>
    (keepdims ? reduceKeeping : reduce)(
      kind,
      x,
      axis.toSorted((a, b) => a - b),
    );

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
