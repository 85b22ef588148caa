import type { Tensor } from "../../core/tensor.ts";
import { conj, real } from "../../np/elementwise/complex.ts";
import { takeAlongAxis } from "../../np/shapes/take.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { withKernel } from "./composites.ts";
import { rotateRows, rotationFor, sortByValues, sweep } from "./jacobi.ts";
import {
  abs1,
  adjoint,
  allFinite,
  broadcastBatch,
  columnIndices,
  diagonalOf,
  divideByReal,
  heightOf,
  identityFor,
  multiplyByReal,
  onDiagonal,
  orNaN,
  reduceMatrix,
  rowIndices,
  safeDivisor,
  select,
  takeRows,
  transposed,
} from "./matrices.ts";
import { withJvpRule } from "./rules.ts";
import { limitsOf, scalingAlong } from "./scaling.ts";
import { flipSigns, needsSignFlip } from "./signs.ts";

/**
 * Runs Jacobi sweeps. Returns the unsorted eigenvalues as a column, and then `carried` with the same rotations applied
 * to its rows.
 */
function diagonalize(a: Tensor, carried: readonly Tensor[]): Tensor[] {
  const { epsilon } = limitsOf(a.dtype);
  const valid = allFinite(a);
  const unit = scalingAlong(a, [a.ndim - 2, a.ndim - 1]);
  const scaled = divideByReal(select(valid, a, 0), unit);
  const negligible = reduceMatrix("max", abs1(scaled)).mul(epsilon ** 3);
  const start = [select(onDiagonal(a), 0, scaled), diagonalOf(real(scaled)), ...carried];
  const [, values, ...rest] = sweep(start, (partners, [off, diagonal, ...others]) => {
    const entries = takeAlongAxis(off, broadcastBatch(a, partners), { axis: -1, mode: "clip" });
    // Rounding leaves the matrix not quite symmetric, and both rows of a pair must see the same entry.
    const coupling = select(rowIndices(a).less(partners), entries, conj(takeRows(entries, partners)));
    const roots = diagonal.abs().sqrt();
    const rotated = abs1(coupling).greater(
      op("max", roots.mul(takeRows(roots, partners)).mul(epsilon / 2), negligible),
    );
    const rotation = rotationFor(partners, diagonal, select(rotated, coupling, 0));
    const turned = rotateRows(adjoint(rotateRows(off, rotation)), rotation);
    const next = [
      select(op("or", onDiagonal(a), columnIndices(a).equal(partners)), 0, turned),
      diagonal.sub(real(conj(rotation.tangent).mul(coupling))),
      ...others.map((other) => rotateRows(other, rotation)),
    ];
    return { next, rotated };
  });
  return [values.mul(unit), ...rest].map((result) => orNaN(valid, result));
}

function systemByJacobi(a: Tensor): [values: Tensor, vectors: Tensor] {
  const [unsorted, rows] = diagonalize(a, [identityFor(a, heightOf(a))]);
  const [values, vectors] = sortByValues(unsorted, rows, false);
  return [values, adjoint(vectors)];
}

function valuesByJacobi(a: Tensor): [values: Tensor] {
  const [values] = diagonalize(a, []);
  return [sortByValues(values, values, false)[0]];
}

/** Returns the eigenvalues of Hermitian matrices as an ascending column, and the eigenvectors. */
export const eigenSystem: (a: Tensor) => [values: Tensor, vectors: Tensor] = withJvpRule(
  "eigh",
  (a: Tensor): [Tensor, Tensor] => {
    const [values, vectors] = withKernel("linalg.eigh", [a], systemByJacobi);
    return [values, flipSigns(needsSignFlip(vectors), vectors)];
  },
  ([a], [da]) => {
    const [values, vectors] = eigenSystem(a);
    const within = adjoint(vectors).matmul(da).matmul(vectors);
    return [
      [values, vectors],
      [diagonalOf(real(within)), vectors.matmul(divideOffDiagonalByGaps(within, transposed(values).sub(values)))],
    ];
  },
);

/**
 * Returns `x / gaps`, except that `0 / 0` is 0. An eigenvector of a repeated eigenvalue has no derivative, and that
 * must not spoil the gradient of a function that never reads it. Anything else divided by 0 is still infinite.
 *
 * This has to be linear in `x` so that it can be transposed, and so it cannot test `x`. Instead, at a gap of 0 it
 * multiplies by enough to make even the smallest float overflow.
 */
export function divideByGaps(x: Tensor, gaps: Tensor): Tensor {
  const huge = select(gaps.equal(0), 2 ** (limitsOf(x.dtype).maxExponent - 1), filled([], 1, gaps.dtype));
  return multiplyByReal(multiplyByReal(multiplyByReal(divideByReal(x, safeDivisor(gaps)), huge), huge), huge);
}

/** Like `divideByGaps`, but zero on the diagonal. */
export const divideOffDiagonalByGaps = (x: Tensor, gaps: Tensor): Tensor =>
  select(onDiagonal(x), 0, divideByGaps(x, select(onDiagonal(x), 1, gaps)));

export const eigenvalues = withJvpRule(
  "eigvalsh",
  (a: Tensor): Tensor => withKernel("linalg.eigh", [a], valuesByJacobi)[0],
  ([a], [da]) => {
    const [values, vectors] = eigenSystem(a);
    return [values, diagonalOf(real(adjoint(vectors).matmul(da).matmul(vectors)))];
  },
);
