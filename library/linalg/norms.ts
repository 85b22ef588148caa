import { workingDType } from "../../compiler/ir/dtype.ts";
import { expectingNaN, fail } from "../../compiler/ir/location.ts";
import { axesOf, omit } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkAxes, checkFlag, checkOptions, describe } from "../core/arguments.ts";
import { cast } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { stopGradient } from "../lax/elementwise.ts";
import { isfinite, isnan } from "../np/elementwise/comparison.ts";
import { filled, op, toFloat } from "../primitives/pointwise.ts";
import { type Axis, reducedAxes, reduceKeepdims, toWorkingDType } from "../primitives/reduce.ts";
import { reshape, restoreAxes, transpose } from "../primitives/views.ts";
import { asScalar, diagonalLength, reduceMatrix, select } from "./algorithms/matrices.ts";
import { euclideanLength } from "./algorithms/scaling.ts";
import { checkSquare, toMatrices } from "./operands.ts";
import { runSvdvals } from "./spectra.ts";
import { runInv } from "./systems.ts";

/** The order of a norm. For matrices it is `"fro"`, `"nuc"`, ±1, ±2 or ±Infinity; for vectors, any number. */
export type NormOrder = number | "fro" | "nuc";

/** Computes a norm over `axes`, which are kept with size 1. */
type NormFunction = (caller: string, x: Tensor, axes: readonly number[], ord: unknown) => Tensor;

/** Returns the maximum of `sizes` along `axes`, or 0 if an axis is empty. */
function largest(sizes: Tensor, axes: readonly number[]): Tensor {
  return reduceKeepdims(axes.some((axis) => sizes.shape[axis] === 0) ? "sum" : "max", sizes, axes);
}

function smallest(caller: string, sizes: Tensor, axes: readonly number[]): Tensor {
  if (!axes.some((axis) => sizes.shape[axis] === 0)) return reduceKeepdims("min", sizes, axes);
  return fail("shape-mismatch", `With a negative ord, ${caller} needs the smallest entry of an axis that has none.`);
}

const vectorNormAlong: NormFunction = (caller, x, axes, ord) => {
  if (typeof ord !== "number" || Number.isNaN(ord)) {
    return fail("invalid-option", `The ord of ${caller} must be a number for vectors, but got ${describe(ord)}.`);
  }
  if (ord === 2) return euclideanLength(x, axes);
  const sizes = x.abs();
  if (ord === Infinity) return largest(sizes, axes);
  if (ord === -Infinity) return smallest(caller, sizes, axes);
  if (ord === 0) return reduceKeepdims("sum", cast(x.notEqual(0), sizes.dtype), axes);
  if (ord === 1) return reduceKeepdims("sum", sizes, axes);
  // Scale by the dominant entry, so that no power overflows.
  const heaviest = reduceKeepdims(ord > 0 ? "max" : "min", stopGradient(sizes), axes);
  const unit = select(op("and", isfinite(heaviest), heaviest.greater(0)), heaviest, 1);
  return reduceKeepdims("sum", sizes.div(unit).pow(ord), axes)
    .pow(1 / ord)
    .mul(unit);
};

const matrixNormAlong: NormFunction = (caller, x, axes, ord) => {
  const sortedAxes = axes.toSorted((a, b) => a - b);
  if (ord === "fro") return euclideanLength(x, sortedAxes);
  const extreme = (sizes: Tensor, axis: number): Tensor =>
    (ord as number) > 0 ? largest(sizes, [axis]) : smallest(caller, sizes, [axis]);
  const [rows, columns] = axes;
  if (ord === 1 || ord === -1) return extreme(reduceKeepdims("sum", x.abs(), [rows]), columns);
  if (ord === Infinity || ord === -Infinity) return extreme(reduceKeepdims("sum", x.abs(), [columns]), rows);
  if (ord !== "nuc" && ord !== 2 && ord !== -2) {
    const known = '"fro", "nuc", ±1, ±2 or ±Infinity';
    return fail("invalid-option", `The order of ${caller} must be ${known} for matrices, but got ${describe(ord)}.`);
  }
  const values = runSvdvals(transpose(x, [...omit(axesOf(x.shape), axes), ...axes]));
  const last = values.ndim - 1;
  return restoreAxes(ord === "nuc" ? reduceKeepdims("sum", values, [last]) : extreme(values, last), x.type.shape, axes);
};

function measure(
  caller: string,
  kind: NormFunction,
  x: Tensor,
  axes: readonly number[],
  ord: unknown,
  keepdims: unknown,
) {
  const working = workingDType(x.dtype);
  const wide = kind(caller, cast(x, working), axes, ord);
  const kept = working === x.dtype ? wide : cast(wide, x.dtype);
  return checkFlag(caller, "keepdims", keepdims ?? false) ? kept : reshape(kept, omit(x.type.shape, axes));
}

export interface NormOptions {
  /** The default is the square root of the sum of squares. */
  readonly ord?: NormOrder | null;
  /** One axis for norms of vectors, or two for norms of matrices. The default is all of them. */
  readonly axis?: Axis;
  readonly keepdims?: boolean;
}

/** Returns the norm of vectors or of matrices. */
export function norm(x: TensorLike, options?: NormOptions): Tensor {
  const caller = "linalg.norm";
  const { ord, axis, keepdims } = checkOptions(caller, options, ["ord", "axis", "keepdims"]);
  const a = toFloat(caller, x);
  const axes = axis == null ? axesOf(a.shape) : checkAxes(caller, axis, a.ndim);
  if (axes.length === 1 || (ord == null && axis == null))
    return measure(caller, vectorNormAlong, a, axes, ord ?? 2, keepdims);
  if (axes.length === 2) return measure(caller, matrixNormAlong, a, axes, ord ?? "fro", keepdims);
  return fail("invalid-axis", `${caller} needs one axis or two, but got ${axes.length}. linalg.vectorNorm takes any.`);
}

export interface VectorNormOptions extends Omit<NormOptions, "ord" | "axis"> {
  /** The default is 2. */
  readonly ord?: number;
  /** The axes that together make a vector. The default is all of them. */
  readonly axis?: Axis;
}

/** Returns the norm of the elements along any axes, taken as one vector. */
export function vectorNorm(x: TensorLike, options?: VectorNormOptions): Tensor {
  const caller = "linalg.vectorNorm";
  const { ord = 2, axis, keepdims } = checkOptions(caller, options, ["axis", "keepdims", "ord"]);
  const a = toFloat(caller, x);
  return measure(caller, vectorNormAlong, a, reducedAxes(caller, axis, a), ord, keepdims);
}

export type MatrixNormOptions = Omit<NormOptions, "axis">;

/** Returns the norm of the matrices in the last two axes. */
export function matrixNorm(x: TensorLike, options?: MatrixNormOptions): Tensor {
  const caller = "linalg.matrixNorm";
  const { ord, keepdims } = checkOptions(caller, options, ["keepdims", "ord"]);
  const a = toMatrices(caller, x);
  return measure(caller, matrixNormAlong, a, [a.ndim - 2, a.ndim - 1], ord ?? "fro", keepdims);
}

export interface CondOptions {
  /** The order of the norm. The default is 2. */
  readonly p?: NormOrder | null;
}

/** Returns the largest singular value divided by the smallest, or for `p = -2` the reciprocal. */
function singularValueRatio(a: Tensor, p: 2 | -2): Tensor {
  const values = runSvdvals(a);
  const first = values.get("...", 0);
  const last = values.get("...", -1);
  return p === 2 ? first.div(last) : last.div(first);
}

/** Returns the condition number: the norm of a matrix times that of its inverse. It is infinite for a singular one. */
export function cond(x: TensorLike, options?: CondOptions): Tensor {
  const caller = "linalg.cond";
  const p = checkOptions(caller, options, ["p"]).p ?? 2;
  const given = toMatrices(caller, x);
  const a = toWorkingDType(given);
  if (diagonalLength(a) === 0) shapeMismatch(caller, "matrices that are not empty", [a.shape]);
  const size = (m: Tensor): Tensor => measure(caller, matrixNormAlong, m, [a.ndim - 2, a.ndim - 1], p, false);
  return expectingNaN(() => {
    const ratio = p === 2 || p === -2 ? singularValueRatio(a, p) : size(a).mul(size(runInv(checkSquare(caller, a))));
    const singular = op("and", isnan(ratio), op("not", asScalar(reduceMatrix("max", isnan(a)))));
    const result = select(singular, filled([], Infinity, ratio.dtype), ratio);
    return a.dtype === given.dtype ? result : cast(result, given.dtype);
  });
}
