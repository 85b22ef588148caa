import type { Dim } from "../../../compiler/ir/dim.ts";
import type { OpKind } from "../../../compiler/ir/kinds.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkDim, checkDType, checkOptions, checkSize } from "../../core/arguments.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { op } from "../../primitives/pointwise.ts";
import { iota } from "../../primitives/views.ts";
import type { DTypeOptions } from "./arrays.ts";

export interface DiagonalOptions {
  /** Which diagonal: 0, the default, is the main one, and those above it are positive. */
  readonly k?: Dim;
}

export interface EyeOptions extends DiagonalOptions, DTypeOptions {
  /** The number of columns. The default is the number of rows. */
  readonly M?: Dim;
}

/** Compares each element's column with the column of diagonal `k` in its row. */
function againstDiagonal(caller: string, comparison: OpKind, shape: readonly Dim[], k: Dim): Tensor {
  const rows = iota(shape, 0);
  return op(comparison, iota(shape, 1), checkDim(caller, "option k", k) === 0 ? rows : op("add", rows, k));
}

function diagonalPattern(caller: string, comparison: OpKind, N: Dim, options?: EyeOptions): Tensor {
  const { M = N, k = 0, dtype = "float32" } = checkOptions(caller, options, ["M", "k", "dtype"]);
  const shape = [N, M].map((size) => checkSize(caller, "size", size));
  return cast(againstDiagonal(caller, comparison, shape, k), checkDType(caller, dtype));
}

/** Returns a matrix of `N` rows with ones on a diagonal and zeros elsewhere. */
export const eye = (N: Dim, options?: EyeOptions): Tensor => diagonalPattern("np.eye", "eq", N, options);

/** Returns the identity matrix of `n` rows. */
export const identity = (n: Dim, options?: DTypeOptions): Tensor =>
  diagonalPattern("np.identity", "eq", n, checkOptions("np.identity", options, ["dtype"]));

/** Returns a matrix of `N` rows with ones on and below a diagonal, and zeros above. */
export const tri = (N: Dim, options?: EyeOptions): Tensor => diagonalPattern("np.tri", "le", N, options);

function triangle(caller: string, comparison: OpKind, x: TensorLike, options?: DiagonalOptions): Tensor {
  const { k = 0 } = checkOptions(caller, options, ["k"]);
  const a = toTensor(caller, x);
  if (a.ndim < 2) shapeMismatch(caller, "two or more axes", [a.shape]);
  return op("select", againstDiagonal(caller, comparison, a.type.shape.slice(-2), k), a, 0);
}

/** Returns `x` with zeros above a diagonal of its last two axes. */
export const tril = (x: TensorLike, options?: DiagonalOptions): Tensor => triangle("np.tril", "le", x, options);

/** Returns `x` with zeros below a diagonal of its last two axes. */
export const triu = (x: TensorLike, options?: DiagonalOptions): Tensor => triangle("np.triu", "ge", x, options);
