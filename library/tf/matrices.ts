import { type Dim, minDim, SymbolicDim, subDims } from "../../compiler/ir/dim.ts";
import { toIndex, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { iota, mayMatch, padAxis, reshape } from "../primitives/views.ts";
import { assertThat, isKnown, ofOneDType, readInteger, reject, shapeText, withShape } from "./inputs.ts";

function toMatrices(caller: string, input: TensorLike): Tensor {
  const x = toTensor(caller, input);
  if (x.ndim >= 2) return x;
  return reject(caller, "shape-mismatch", `input must be at least 2-dim, received shape: ${shapeText(x.shape)}`);
}

/**
 * Returns how many diagonals to keep on one side, as an int32 scalar. A negative count stands for all `size` of them.
 */
function bandWidth(name: string, count: TensorLike | bigint, lines: string, size: Dim): Tensor {
  const caller = "tf.MatrixBandPart";
  const tooWide = (limit: unknown, got: unknown): string =>
    `${name} must be negative or less or equal to number of ${lines} (${limit}) got: ${got}`;
  const limit = toTensor(caller, size, "int32");
  if (isKnown(count) && !(count instanceof SymbolicDim)) {
    const width = readInteger(caller, name, count);
    if (typeof size === "number" && width > size) reject(caller, "invalid-argument", tooWide(size, width));
    return width < 0 ? limit : toTensor(caller, width, "int32");
  }
  const width = toIndex(caller, count as TensorLike);
  if (width.ndim > 0) reject(caller, "shape-mismatch", `${name} must be scalar, got shape ${shapeText(width.shape)}`);
  assertThat(caller, op("le", width, limit), tooWide("{0}", "{1}"), [limit, width]);
  return op("select", op("lt", width, 0), limit, width);
}

/** Zeroes all but `numLower` diagonals below the main one and `numUpper` above it. A negative count keeps that triangle. */
export function MatrixBandPart(
  input: TensorLike,
  numLower: TensorLike | bigint,
  numUpper: TensorLike | bigint,
): Tensor {
  const x = toMatrices("tf.MatrixBandPart", input);
  const matrix = x.type.shape.slice(-2);
  const lower = bandWidth("num_lower", numLower, "rows", matrix[0]);
  const upper = bandWidth("num_upper", numUpper, "columns", matrix[1]);
  const offset = op("sub", iota(matrix, 1), iota(matrix, 0));
  return op("select", op("and", op("le", op("neg", offset), lower), op("le", offset, upper)), x, 0);
}

/** Returns `rest` with its main diagonal replaced by `row`. */
function onDiagonal(row: Tensor, rest: Tensor | 0, matrix: readonly Dim[]): Tensor {
  const rows = reshape(row, row.type.shape.toSpliced(-1, 0, 1));
  return op("select", op("eq", iota(matrix, 0), iota(matrix, 1)), rows, rest);
}

/** Returns square matrices with the last axis of `diagonal` on their main diagonals, and zeros elsewhere. */
export function MatrixDiag(diagonal: TensorLike): Tensor {
  const d = toTensor("tf.MatrixDiag", diagonal);
  if (d.ndim === 0) reject("tf.MatrixDiag", "shape-mismatch", "diagonal must be at least 1-dim, received shape: []");
  const size = d.type.shape[d.ndim - 1];
  return onDiagonal(d, 0, [size, size]);
}

/** Returns the main diagonal of each matrix in the last two axes. */
export function MatrixDiagPart(input: TensorLike): Tensor {
  const x = toMatrices("tf.MatrixDiagPart", input);
  const [rows, columns] = x.type.shape.slice(-2);
  const positions = iota([minDim(rows, columns)], 0);
  return x.get("...", positions, positions);
}

/** Returns `input` with the main diagonal of each matrix replaced by the last axis of `diagonal`. */
export function MatrixSetDiag(input: TensorLike, diagonal: TensorLike): Tensor {
  const caller = "tf.MatrixSetDiag";
  const [x, d] = ofOneDType(caller, [input, diagonal]);
  const { shape } = toMatrices(caller, x).type;
  const [rows, columns] = shape.slice(-2);
  const length = minDim(rows, columns);
  const diagonalShape = [...shape.slice(0, -2), length];
  if (!mayMatch(d.type.shape, diagonalShape)) {
    const got = `but got ${shapeText(d.shape)} for an input of ${shapeText(shape)}`;
    reject(caller, "shape-mismatch", `Expected diagonal shape: ${shapeText(diagonalShape)}, ${got}`);
  }
  const row = padAxis(caller, withShape(d, diagonalShape), d.ndim - 1, 0, subDims(columns, length));
  return onDiagonal(row, x, [rows, columns]);
}

/** The old name of `MatrixBandPart`. */
export const BatchMatrixBandPart: typeof MatrixBandPart = MatrixBandPart;

/** The old name of `MatrixDiag`. */
export const BatchMatrixDiag: typeof MatrixDiag = MatrixDiag;

/** The old name of `MatrixDiagPart`. */
export const BatchMatrixDiagPart: typeof MatrixDiagPart = MatrixDiagPart;

/** The old name of `MatrixSetDiag`. */
export const BatchMatrixSetDiag: typeof MatrixSetDiag = MatrixSetDiag;
