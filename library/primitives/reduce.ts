import { lowerBound, productOf } from "../../compiler/ir/dim.ts";
import { DTYPES, type DType, isInexact, workingDType } from "../../compiler/ir/dtype.ts";
import { axesOf, omit, pick } from "../../compiler/ir/types.ts";
import { checkAxes } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { filled, op } from "./pointwise.ts";
import { keepAxes } from "./views.ts";

/** One axis, several, or `null` for all. */
export type Axis = number | readonly number[] | null;

export type Reduction = "sum" | "prod" | "min" | "max";

/** The axes that a reduction of `x` takes, in order. */
export const reducedAxes = (caller: string, axis: unknown, x: Tensor): number[] =>
  axis === undefined || axis === null ? axesOf(x.shape) : checkAxes(caller, axis, x.ndim).sort((a, b) => a - b);

export function identityOf(reduction: Reduction, dtype: DType): number {
  const { lowest, highest } = DTYPES[dtype];
  return { sum: 0, prod: 1, min: highest, max: lowest }[reduction];
}

/** `x`, as float32 if it is a 16-bit float. */
export const toWorkingDType = (x: Tensor): Tensor => cast(x, workingDType(x.dtype));

/** `f(x)`, with 16-bit floats widened first and rounded once at the end. */
export const inWorkingDType = (x: Tensor, f: (wide: Tensor) => Tensor): Tensor => cast(f(toWorkingDType(x)), x.dtype);

const logical = (reduction: Reduction): "or" | "and" => (reduction === "sum" || reduction === "max" ? "or" : "and");

const BINARY_OPS = { sum: "add", prod: "mul", min: "min", max: "max" } as const;

/** What `reduction` makes of two elements. */
export function combine(reduction: Reduction, x: Tensor, y: Tensor): Tensor {
  return op(x.dtype === "bool" ? logical(reduction) : BINARY_OPS[reduction], x, y);
}

/** Reduces `axes` in the dtype of `x`. An axis that is known to be empty gives the identity. */
export function reduce(reduction: Reduction, x: Tensor, axes: readonly number[]): Tensor {
  const { shape, dtype } = x.type;
  if (axes.length === 0) return x;
  if (pick(shape, axes).includes(0)) return filled(omit(shape, axes), identityOf(reduction, dtype), dtype);
  return apply(`reduce_${dtype === "bool" ? logical(reduction) : reduction}`, [x], { axes });
}

/** Like `reduce`, but a symbolic size that turns out to be zero gives the identity too, where `reduce` refuses the call. */
export function extremeOrIdentity(reduction: "min" | "max", x: Tensor, axes: readonly number[]): Tensor {
  const sizes = pick(x.type.shape, axes);
  const plain = x.dtype === "bool" || sizes.includes(0) || sizes.every((size) => lowerBound(size) >= 1);
  return plain ? reduce(reduction, x, axes) : apply(`reduce_${reduction}`, [x], { axes, allow_empty: true });
}

/** `reduce`, with a result that broadcasts against `x`. */
export const reduceKeeping = (reduction: Reduction, x: Tensor, axes: readonly number[]): Tensor =>
  keepAxes(reduce(reduction, x, axes), x.type.shape, axes);

/** How many elements of `x` lie along `axes`, as `dtype`. For a float, named sizes are multiplied as floats: int32 may overflow. */
export function countAlong(x: Tensor, axes: readonly number[], dtype: DType): Tensor {
  const sizes = pick(x.type.shape, axes);
  if (!isInexact(dtype)) return toTensor("mean", productOf(sizes), dtype);
  const named = sizes.filter((size) => typeof size !== "number");
  const fixed = productOf(sizes.filter((size) => typeof size === "number"));
  const factors = fixed === 1 && named.length > 0 ? named : [...named, fixed];
  const product = factors.map((size) => toTensor("mean", size, workingDType(dtype))).reduce((a, b) => op("mul", a, b));
  return cast(product, dtype);
}

/** The mean of floats, which broadcasts against `x`. */
export const meanKeeping = (x: Tensor, axes: readonly number[]): Tensor =>
  op("div", reduceKeeping("sum", x, axes), countAlong(x, axes, x.dtype));
