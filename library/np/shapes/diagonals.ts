import { type Dim, maxDim, minDim, subDims } from "../../../compiler/ir/dim.ts";
import type { DType } from "../../../compiler/ir/dtype.ts";
import { axesOf, omit, pick } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxes, checkDim, checkDType, checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { gather } from "../../indexing/gather.ts";
import { op } from "../../primitives/pointwise.ts";
import { iota, padWithZeros, reshape, transpose } from "../../primitives/views.ts";
import type { DiagonalOptions } from "../creation/triangles.ts";
import { sum } from "../reductions/basic.ts";

export interface DiagonalAxesOptions {
  /** Which diagonal: 0, the default, is the main one, and those above it are positive. */
  readonly offset?: Dim;
  /** The axis of the rows. The default is 0. */
  readonly axis1?: number;
  /** The axis of the columns. The default is 1. */
  readonly axis2?: number;
}

export interface TraceOptions extends DiagonalAxesOptions {
  /** The dtype to sum in. The default is that of `np.sum`. */
  readonly dtype?: DType;
}

/** Returns the row and the column in which diagonal `k` starts. */
const startOf = (k: Dim): Dim[] => [maxDim(subDims(0, k), 0), maxDim(k, 0)];

function readDiagonal(caller: string, a: Tensor, { offset = 0, axis1 = 0, axis2 = 1 }: DiagonalAxesOptions): Tensor {
  const { shape } = a.type;
  if (a.ndim < 2) shapeMismatch(caller, "two or more axes", [shape]);
  const axes = checkAxes(caller, [axis1, axis2], a.ndim);
  const start = startOf(checkDim(caller, "offset", offset));
  const [rows, columns] = pick(shape, axes).map((size, i) => subDims(size, start[i]));
  const steps = iota([maxDim(minDim(rows, columns), 0)], 0);
  const positions = start.map((first) => (first === 0 ? steps : op("add", steps, first)));
  const matricesLast = transpose(a, [...omit(axesOf(shape), axes), ...axes]);
  return gather(caller, matricesLast, [a.ndim - 2, a.ndim - 1], positions, a.ndim - 2);
}

/**
 * Returns a diagonal of the matrices that two axes span. Those axes are removed, and the diagonal becomes the last
 * axis.
 */
export function diagonal(x: TensorLike, options?: DiagonalAxesOptions): Tensor {
  const settings = checkOptions("np.diagonal", options, ["offset", "axis1", "axis2"]);
  return readDiagonal("np.diagonal", toTensor("np.diagonal", x), settings);
}

/** Returns the sum along a diagonal of the matrices that two axes span. */
export function trace(x: TensorLike, options?: TraceOptions): Tensor {
  const { dtype, ...which } = checkOptions("np.trace", options, ["offset", "axis1", "axis2", "dtype"]);
  const entries = readDiagonal("np.trace", toTensor("np.trace", x), which);
  return sum(entries, { axis: -1, dtype: dtype === undefined ? undefined : checkDType("np.trace", dtype) });
}

function diagonalMatrix(caller: string, entries: Tensor, k: Dim): Tensor {
  const size = entries.size as Dim;
  const shape = [size, size];
  const square = op("select", op("eq", iota(shape, 0), iota(shape, 1)), reshape(entries, [size]), 0);
  const low = startOf(checkDim(caller, "option k", k));
  return padWithZeros(caller, square, low, low.toReversed());
}

/** For a vector, returns a matrix with `x` on a diagonal. For a matrix, returns that diagonal. */
export function diag(x: TensorLike, options?: DiagonalOptions): Tensor {
  const { k = 0 } = checkOptions("np.diag", options, ["k"]);
  const a = toTensor("np.diag", x);
  if (a.ndim !== 1 && a.ndim !== 2) shapeMismatch("np.diag", "a vector or a matrix", [a.shape]);
  return a.ndim === 1 ? diagonalMatrix("np.diag", a, k) : readDiagonal("np.diag", a, { offset: k });
}

/** Returns a matrix with the elements of `x` on a diagonal. */
export function diagflat(x: TensorLike, options?: DiagonalOptions): Tensor {
  const { k = 0 } = checkOptions("np.diagflat", options, ["k"]);
  return diagonalMatrix("np.diagflat", toTensor("np.diagflat", x), k);
}
