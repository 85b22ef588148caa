import { maxDim } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkFlag, checkOptions } from "../core/arguments.ts";
import { cast, promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { filled, op, toFloat } from "../primitives/pointwise.ts";
import { checkBroadcastable, mayEqual, reshape } from "../primitives/views.ts";
import {
  absSquared,
  asColumn,
  asScalar,
  asVector,
  batchOf,
  heightOf,
  reduceColumns,
  select,
  widthOf,
} from "./algorithms/matrices.ts";
import { leastSquares, pseudoInverse } from "./algorithms/pseudo-inverse.ts";
import { limitsOf } from "./algorithms/scaling.ts";
import { reducedSvd, singularValues } from "./algorithms/svd.ts";
import { linalgFunction, toThreshold } from "./operands.ts";
import { type HermitianOptions, toMaybeSymmetric } from "./spectra.ts";

/** Returns the fraction of the largest singular value below which another may be only rounding error. */
const roundingOf = (caller: string, a: Tensor): Tensor =>
  toThreshold(caller, maxDim(heightOf(a), widthOf(a)), a).mul(limitsOf(a.dtype).epsilon);

/** Converts a threshold, which is one number or one for each matrix, to 1 × 1 matrices. */
const perMatrix = (caller: string, value: TensorLike, a: Tensor): Tensor =>
  asColumn(asColumn(checkBroadcastable(caller, "a tolerance", toThreshold(caller, value, a), batchOf(a))));

const countOf = (kept: Tensor): Tensor => asScalar(reduceColumns("sum", cast(kept, "int32")));

const runPinv = linalgFunction((a: Tensor, rtol: Tensor) => {
  const [u, values, v] = reducedSvd(a);
  return pseudoInverse({ a, u, values, v, kept: values.greater(reduceColumns("max", values).mul(rtol)) });
});

export interface PinvOptions extends HermitianOptions {
  /** Singular values up to this fraction of the largest count as zero. The default is `10 max(rows, columns) eps`. */
  readonly rtol?: TensorLike | null;
  /** NumPy's older name for `rtol`. */
  readonly rcond?: TensorLike | null;
}

/** Returns the Moore-Penrose pseudo-inverse. */
export function pinv(a: TensorLike, options?: PinvOptions): Tensor {
  const caller = "linalg.pinv";
  const { rtol, rcond, hermitian } = checkOptions(caller, options, ["rtol", "hermitian", "rcond"]);
  if (rtol != null && rcond != null) fail("invalid-option", `${caller} takes rtol or rcond, but got both.`);
  const x = toMaybeSymmetric(caller, a, hermitian);
  return runPinv(x, perMatrix(caller, rtol ?? rcond ?? roundingOf(caller, x).mul(10), x));
}

export interface MatrixRankOptions extends HermitianOptions {
  /**
   * Singular values up to this size count as zero. As in JAX, it is absolute. The default is `max(rows, columns) eps`
   * times the largest.
   */
  readonly rtol?: TensorLike | null;
  /** NumPy's name for `rtol`. */
  readonly tol?: TensorLike | null;
}

const runRank = linalgFunction((a: Tensor, tolerance: Tensor, relative: boolean) => {
  const values = singularValues(a);
  return countOf(values.greater(relative ? reduceColumns("max", values).mul(tolerance) : tolerance));
});

/** Returns the number of singular values that are not negligible, as int32. */
export function matrixRank(M: TensorLike, options?: MatrixRankOptions): Tensor {
  const caller = "linalg.matrixRank";
  const { rtol, tol, hermitian } = checkOptions(caller, options, ["rtol", "hermitian", "tol"]);
  if (rtol != null && tol != null) fail("invalid-option", `${caller} takes rtol or tol, but got both.`);
  const given = toFloat(caller, M);
  if (given.ndim < 2) return cast(given.notEqual(0).any(), "int32");
  const x = toMaybeSymmetric(caller, given, hermitian);
  return runRank(x, perMatrix(caller, rtol ?? tol ?? roundingOf(caller, x), x), (rtol ?? tol) == null);
}

export interface LstsqOptions {
  /** Singular values below this fraction of the largest count as zero. The default is `max(rows, columns) eps`. */
  readonly rcond?: TensorLike | null;
  /** Leaves the residuals empty unless `a` is tall and of full rank, as NumPy does. It cannot be traced. */
  readonly numpyResid?: boolean;
}

const runLstsq = linalgFunction((a: Tensor, b: Tensor, rcond: Tensor) => {
  const [u, values, v] = reducedSvd(a);
  const cutoff = reduceColumns("max", values).mul(select(rcond.less(0), limitsOf(a.dtype).epsilon, rcond));
  const kept = op("and", values.greater(0), values.greaterEqual(cutoff));
  const x = leastSquares({ a, u, values, v, kept }, b);
  return [
    x,
    reshape(reduceColumns("sum", absSquared(b.sub(a.matmul(x)))), [widthOf(b)]),
    countOf(kept),
    asVector(values),
  ];
});

/**
 * Solves a least-squares problem. Returns `[x, residuals, rank, s]`: the minimum-norm `x` that minimises `|b - a x|`,
 * its squared errors, and the rank and singular values of `a`.
 */
export function lstsq(
  a: TensorLike,
  b: TensorLike,
  options?: LstsqOptions,
): [x: Tensor, residuals: Tensor, rank: Tensor, s: Tensor] {
  const caller = "linalg.lstsq";
  const { rcond, numpyResid = false } = checkOptions(caller, options, ["rcond", "numpyResid"]);
  const [left, right] = promote(caller, [a, b], "float");
  if (left.ndim !== 2 || ![1, 2].includes(right.ndim) || !mayEqual(heightOf(left), right.type.shape[0])) {
    shapeMismatch(caller, "a matrix, and a vector or matrix with as many rows", [left.shape, right.shape]);
  }
  const cutoff = perMatrix(caller, rcond ?? roundingOf(caller, left), left);
  const [x, residuals, rank, values] = runLstsq(left, right.ndim === 1 ? asColumn(right) : right, cutoff);
  if (checkFlag(caller, "numpyResid", numpyResid) && rank.traced) {
    fail("traced-value", `With numpyResid a shape of ${caller} depends on the data, so it cannot be traced.`);
  }
  const [height, width] = left.shape;
  const omitted = numpyResid && (height <= width || rank.item() < width);
  return [right.ndim === 1 ? asVector(x) : x, omitted ? filled([0], 0, residuals.dtype) : residuals, rank, values];
}
