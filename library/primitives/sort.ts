import { isFloat, isInexact } from "../../compiler/ir/dtype.ts";
import { axesOf } from "../../compiler/ir/types.ts";
import { apply, currentContext } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { fused } from "./fused.ts";
import { op } from "./pointwise.ts";
import { iota } from "./views.ts";

// The order that sorting and searching share: NaN comes last, -0 equals 0, and complex numbers go by
// their real parts first.

const realKeys = (x: Tensor): Tensor[] => (x.dtype === "complex64" ? [op("real", x), op("imag", x)] : [x]);

/** The entries of `x` along its first axis at `positions`, which are clamped. */
export const entriesAt = (x: Tensor, positions: Tensor): Tensor => apply("gather", [x, positions], { axes: [0] });

/** `x` with each line along `axis` rearranged: `order` says where in its line each element comes from. */
export function permuted(x: Tensor, order: Tensor, axis: number): Tensor {
  const { shape } = order.type;
  const axes = axesOf(shape);
  return apply("gather", [x, ...axes.map((i) => (i === axis ? order : iota(shape, i)))], { axes });
}

/** `values`, or else `keys` themselves, in the order that a stable sort of `keys` along `axis` gives. */
export function sortedBy(axis: number, keys: Tensor, values?: Tensor): Tensor {
  if (keys.dtype === "complex64" || values?.dtype === "complex64")
    return permuted(values ?? keys, orderBy(axis, [keys]), axis);
  const sort = (...operands: Tensor[]): Tensor[] =>
    currentContext().apply("sort", operands, { attributes: { axis } }).slice(-1);
  return fused(`sort ${axis}`, values ? [keys, values] : [keys], sort)[0];
}

/** The positions that sort by the first of `keys`, ties by the second, and so on. Stable sorts from the last give that. */
export function orderBy(axis: number, keys: readonly Tensor[]): Tensor {
  const [last, ...earlier] = keys.flatMap(realKeys).toReversed();
  let order = sortedBy(axis, last, iota(last.type.shape, axis));
  for (const key of earlier) order = sortedBy(axis, permuted(key, order, axis), order);
  return order;
}

/** Whether each element of `x` is sorted before that of `y`. */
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

/** Whether the elements are equal. NaN is told by its bits, since a GPU may compare it in any way. */
export function equals(x: Tensor, y: Tensor, equalNan: boolean): Tensor {
  const same = op("eq", x, y);
  if (!isInexact(x.dtype)) return same;
  const first = isNan(x);
  const second = isNan(y);
  return op("select", op("or", first, second), equalNan ? op("and", first, second) : 0, same);
}
