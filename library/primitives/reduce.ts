import { lowerBound, productOf } from "../../compiler/ir/dim.ts";
import { DTYPES, type DType, isInexact, workingDType } from "../../compiler/ir/dtype.ts";
import { axesOf, omit, pick } from "../../compiler/ir/types.ts";
import { checkAxes } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { filled, op } from "./pointwise.ts";
import { restoreAxes } from "./views.ts";

/** One axis, several, or `null` for all. */
export type Axis = number | readonly number[] | null;

export type ReductionKind = "sum" | "prod" | "min" | "max";

/** Checks the `axis` option of a reduction of `x`, and returns the axes in ascending order. */
export const reducedAxes = (caller: string, axis: unknown, x: Tensor): number[] =>
  axis === undefined || axis === null ? axesOf(x.shape) : checkAxes(caller, axis, x.ndim).sort((a, b) => a - b);

export function identityOf(reduction: ReductionKind, dtype: DType): number {
  const { lowest, highest } = DTYPES[dtype];
  return { sum: 0, prod: 1, min: highest, max: lowest }[reduction];
}

/** Widens a 16-bit float to float32, and leaves other dtypes alone. */
export const toWorkingDType = (x: Tensor): Tensor => cast(x, workingDType(x.dtype));

/** Computes `f(x)` with 16-bit floats widened first, and rounded once at the end. */
export const inWorkingDType = (x: Tensor, f: (wide: Tensor) => Tensor): Tensor => cast(f(toWorkingDType(x)), x.dtype);

const logical = (reduction: ReductionKind): "or" | "and" => (reduction === "sum" || reduction === "max" ? "or" : "and");

const BINARY_OPS = { sum: "add", prod: "mul", min: "min", max: "max" } as const;

/** Applies the binary op of `reduction` elementwise. */
export function combine(reduction: ReductionKind, x: Tensor, y: Tensor): Tensor {
  return op(x.dtype === "bool" ? logical(reduction) : BINARY_OPS[reduction], x, y);
}

/** Reduces `axes` in the dtype of `x`. An axis that is known to be empty gives the identity. */
export function reduce(reduction: ReductionKind, x: Tensor, axes: readonly number[]): Tensor {
  const { shape, dtype } = x.type;
  if (axes.length === 0) return x;
  if (pick(shape, axes).includes(0)) return filled(omit(shape, axes), identityOf(reduction, dtype), dtype);
  return apply(`reduce_${dtype === "bool" ? logical(reduction) : reduction}`, [x], { axes });
}

/**
 * Like `reduce`, but returns the identity if a symbolic size is zero at run time, where `reduce` would fail the call.
 */
export function extremeOrIdentity(reduction: "min" | "max", x: Tensor, axes: readonly number[]): Tensor {
  const sizes = pick(x.type.shape, axes);
  const plain = x.dtype === "bool" || sizes.includes(0) || sizes.every((size) => lowerBound(size) >= 1);
  return plain ? reduce(reduction, x, axes) : apply(`reduce_${reduction}`, [x], { axes, allow_empty: true });
}

/** Like `reduce` with `keepdims`: the result broadcasts against `x`. */
export const reduceKeepdims = (reduction: ReductionKind, x: Tensor, axes: readonly number[]): Tensor =>
  restoreAxes(reduce(reduction, x, axes), x.type.shape, axes);

/**
 * Returns the number of elements along `axes` as a scalar of `dtype`. For a float dtype, symbolic sizes are multiplied
 * as floats, since their product may overflow int32.
 */
export function countAlong(x: Tensor, axes: readonly number[], dtype: DType): Tensor {
  const sizes = pick(x.type.shape, axes);
  if (!isInexact(dtype)) return toTensor("mean", productOf(sizes), dtype);
  const named = sizes.filter((size) => typeof size !== "number");
  const fixed = productOf(sizes.filter((size) => typeof size === "number"));
  const factors = fixed === 1 && named.length > 0 ? named : [...named, fixed];
  const product = factors.map((size) => toTensor("mean", size, workingDType(dtype))).reduce((a, b) => op("mul", a, b));
  return cast(product, dtype);
}

/** Returns the mean of a float tensor with `keepdims`. */
export const meanKeepdims = (x: Tensor, axes: readonly number[]): Tensor =>
  op("div", reduceKeepdims("sum", x, axes), countAlong(x, axes, x.dtype));
