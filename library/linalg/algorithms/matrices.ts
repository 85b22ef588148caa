import { type Dim, minDim } from "../../../compiler/ir/dim.ts";
import { expectingNaN } from "../../../compiler/ir/location.ts";
import type { Shape } from "../../../compiler/ir/types.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { foriLoop } from "../../lax/control/loops.ts";
import { dynamicSliceInDim, dynamicUpdateSliceInDim } from "../../lax/dynamic-slices.ts";
import { eye } from "../../np/creation/triangles.ts";
import { isfinite } from "../../np/elementwise/comparison.ts";
import { conj, imag, real } from "../../np/elementwise/complex.ts";
import { swapaxes } from "../../np/shapes/layout.ts";
import { takeAlongAxis } from "../../np/shapes/take.ts";
import { fromParts } from "../../primitives/complex-arithmetic.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { type ReductionKind, reduceKeepdims } from "../../primitives/reduce.ts";
import { broadcast, commonShape, iota, narrow, reshape } from "../../primitives/views.ts";

// Helpers that the algorithms are written in. Every value is a stack of matrices, `[...batch, rows, columns]`. A vector
// is a matrix of one row or column, and a scalar for each matrix is 1 × 1, so all of them broadcast together.

export const batchOf = (a: Tensor): Shape => a.type.shape.slice(0, -2);
export const heightOf = (a: Tensor): Dim => a.type.shape[a.ndim - 2];
export const widthOf = (a: Tensor): Dim => a.type.shape[a.ndim - 1];
export const diagonalLength = (a: Tensor): Dim => minDim(heightOf(a), widthOf(a));

/** Returns the row indices, as a column. */
export const rowIndices = (a: Tensor): Tensor => iota([heightOf(a), 1], 0);
/** Returns the column indices, as a row. */
export const columnIndices = (a: Tensor): Tensor => iota([1, widthOf(a)], 1);
export const onDiagonal = (a: Tensor): Tensor => rowIndices(a).equal(columnIndices(a));

export const isComplex = (x: Tensor | number): boolean => typeof x !== "number" && x.dtype === "complex64";

/** A select in which one choice may be real and the other complex. */
export function select(condition: Tensor, ...choices: [Tensor | number, Tensor | number]): Tensor {
  const mixed = choices.some(isComplex);
  return op("select", condition, ...choices.map((x) => (mixed ? toTensor("linalg", x, "complex64") : x)));
}

export const absSquared = (x: Tensor): Tensor => (isComplex(x) ? real(x).square().add(imag(x).square()) : x.square());

/** Returns LAPACK's cheap magnitude, `|re| + |im|`. */
export const abs1 = (x: Tensor): Tensor => (isComplex(x) ? real(x).abs().add(imag(x).abs()) : x.abs());

/** Applies the real-linear `f` to each part of `x`, which is cheaper than complex arithmetic with a real operand. */
const byParts = (x: Tensor, f: (part: Tensor) => Tensor): Tensor =>
  isComplex(x) ? fromParts([f(real(x)), f(imag(x))]) : f(x);

export const divideByReal = (x: Tensor, divisor: Tensor): Tensor => byParts(x, (part) => part.div(divisor));
export const multiplyByReal = (x: Tensor, factor: Tensor | number): Tensor => byParts(x, (part) => part.mul(factor));

/** Replaces zeros with ones, to make a safe divisor. */
export const safeDivisor = (x: Tensor): Tensor => select(x.equal(0), 1, x);

/** Returns `x`, with every matrix that is not `valid` filled with NaN. */
export const orNaN = (valid: Tensor, x: Tensor): Tensor =>
  expectingNaN(() => byParts(x, (part) => select(valid, part, Number.NaN)));

export const transposed = (a: Tensor): Tensor => swapaxes(a, -1, -2);
export const adjoint = (a: Tensor): Tensor => conj(transposed(a));
export const hermitianPart = (a: Tensor): Tensor => multiplyByReal(a, 0.5).add(multiplyByReal(adjoint(a), 0.5));

/** Returns zero matrices of the given size, with the batch shape of `a`. */
export const zerosFor = (a: Tensor, height: Dim, width: Dim): Tensor =>
  filled([...batchOf(a), height, width], 0, a.dtype);
export const identityFor = (a: Tensor, height: Dim, width: Dim = height): Tensor =>
  broadcast(eye(height, { M: width, dtype: a.dtype }), [...batchOf(a), height, width]);

/** Broadcasts `b` to the common batch shape of `a` and `b`. */
export const broadcastBatch = (a: Tensor, b: Tensor): Tensor =>
  broadcast(b, [...commonShape("linalg", [batchOf(a), batchOf(b)]), heightOf(b), widthOf(b)]);

export const firstRows = (a: Tensor, count: Dim): Tensor => narrow(a, a.ndim - 2, 0, count);
export const firstColumns = (a: Tensor, count: Dim): Tensor => narrow(a, a.ndim - 1, 0, count);

const FROM_FRONT = { allowNegativeIndices: false };

export const rowAt = (a: Tensor, i: Tensor): Tensor => dynamicSliceInDim(a, i, 1, { axis: -2, ...FROM_FRONT });
export const columnAt = (a: Tensor, j: Tensor): Tensor => dynamicSliceInDim(a, j, 1, { axis: -1, ...FROM_FRONT });
export const withRow = (a: Tensor, i: Tensor, row: Tensor): Tensor =>
  dynamicUpdateSliceInDim(a, row, i, -2, FROM_FRONT);

/** Gathers the rows at a column of `positions`, which may differ from matrix to matrix. */
export const takeRows = (a: Tensor, positions: Tensor): Tensor =>
  a.shape.includes(0)
    ? zerosFor(a, heightOf(positions), widthOf(a))
    : takeAlongAxis(a, broadcastBatch(a, positions), { axis: -2, mode: "clip" });

/** Reduces each row to one entry. */
export const reduceRows = (reduction: ReductionKind, a: Tensor): Tensor => reduceKeepdims(reduction, a, [a.ndim - 1]);
/** Reduces each column to one entry. */
export const reduceColumns = (reduction: ReductionKind, a: Tensor): Tensor =>
  reduceKeepdims(reduction, a, [a.ndim - 2]);
/** Reduces each matrix to one entry. */
export const reduceMatrix = (reduction: ReductionKind, a: Tensor): Tensor =>
  reduceKeepdims(reduction, a, [a.ndim - 2, a.ndim - 1]);

export const allFinite = (a: Tensor): Tensor => reduceMatrix("min", isfinite(a));

/** Returns the diagonal of square matrices, as a column. */
export const diagonalOf = (a: Tensor): Tensor => reduceRows("sum", select(onDiagonal(a), a, 0));

/** Converts a column to a plain vector. */
export const asVector = (column: Tensor): Tensor => reshape(column, column.type.shape.slice(0, -1));
export const asScalar = (entry: Tensor): Tensor => reshape(entry, batchOf(entry));
export const asColumn = (vector: Tensor): Tensor => reshape(vector, [...vector.type.shape, 1]);

/** A counted loop. It is skipped if the first tensor of its state is empty, since the body could not be traced then. */
export function countedLoop<const State extends readonly Tensor[]>(
  count: Dim,
  initial: State,
  step: (i: Tensor, state: State) => State,
): State {
  if (count === 0 || initial[0].shape.includes(0)) return initial;
  return foriLoop(0, count, step as never, initial) as unknown as State;
}
