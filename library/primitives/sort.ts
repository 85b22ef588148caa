import { isFloat, isInexact } from "../../compiler/ir/dtype.ts";
import { axesOf } from "../../compiler/ir/types.ts";
import { apply, currentContext } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { runFused } from "./fused.ts";
import { op } from "./pointwise.ts";
import { iota } from "./views.ts";

// The order that sorting and searching share: NaN comes last, -0 equals 0, and complex numbers go by
// their real parts first.

const realKeys = (x: Tensor): Tensor[] => (x.dtype === "complex64" ? [op("real", x), op("imag", x)] : [x]);

/** Returns gathers entries of `x` along its first axis. `positions` out of range are clamped. */
export const entriesAt = (x: Tensor, positions: Tensor): Tensor => apply("gather", [x, positions], { axes: [0] });

/** Reorders `x` along `axis`, as `np.takeAlongAxis(x, order, axis)` does. */
export function permuteAlong(x: Tensor, order: Tensor, axis: number): Tensor {
  const { shape } = order.type;
  const axes = axesOf(shape);
  return apply("gather", [x, ...axes.map((i) => (i === axis ? order : iota(shape, i)))], { axes });
}

/** Stably sorts `values` by `keys` along `axis`. Without `values`, returns the sorted keys. */
export function sortedBy(axis: number, keys: Tensor, values?: Tensor): Tensor {
  if (keys.dtype === "complex64" || values?.dtype === "complex64")
    return permuteAlong(values ?? keys, orderBy(axis, [keys]), axis);
  const sort = (...operands: Tensor[]): Tensor[] =>
    currentContext().apply("sort", operands, { attributes: { axis } }).slice(-1);
  return runFused(`sort ${axis}`, values ? [keys, values] : [keys], sort)[0];
}

/**
 * Returns the indices that sort by the first of `keys`, with ties broken by the second, and so on. It does one stable
 * sort for each key, starting with the last.
 */
export function orderBy(axis: number, keys: readonly Tensor[]): Tensor {
  const [last, ...earlier] = keys.flatMap(realKeys).toReversed();
  let order = sortedBy(axis, last, iota(last.type.shape, axis));
  for (const key of earlier) order = sortedBy(axis, permuteAlong(key, order, axis), order);
  return order;
}

/** Returns whether each element of `x` sorts before that of `y`. */
export function precedes(x: Tensor, y: Tensor): Tensor {
  if (x.dtype === "complex64") {
    const [a, b] = realKeys(x);
    const [c, d] = realKeys(y);
    return op("select", equals(a, c, true), precedes(b, d), precedes(a, c));
  }
  const less = op("lt", x, y);
  return isFloat(x.dtype) ? op("and", op("not", op("is_nan", x)), op("or", op("is_nan", y), less)) : less;
}

const isNan = (x: Tensor): Tensor =>
  realKeys(x)
    .map((part) => op("is_nan", part))
    .reduce((a, b) => op("or", a, b));

/**
 * Compares elementwise. It tests for NaN explicitly, by its bits, since a GPU may give any result when it compares NaN.
 */
export function equals(x: Tensor, y: Tensor, equalNan: boolean): Tensor {
  const same = op("eq", x, y);
  if (!isInexact(x.dtype)) return same;
  const first = isNan(x);
  const second = isNan(y);
  return op("select", op("or", first, second), equalNan ? op("and", first, second) : 0, same);
}
