import { addDims, type Dim, provablyAtMost } from "../../../compiler/ir/dim.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { conj, real } from "../../np/elementwise/complex.ts";
import { op } from "../../primitives/pointwise.ts";
import { withKernel } from "./composites.ts";
import { divideByGaps, divideOffDiagonalByGaps } from "./eigh.ts";
import { rotateRows, rotationFor, sortByValues, sweep } from "./jacobi.ts";
import { upperOf } from "./lu.ts";
import {
  abs1,
  absSquared,
  adjoint,
  allFinite,
  diagonalLength,
  diagonalOf,
  divideByReal,
  firstColumns,
  heightOf,
  hermitianPart,
  isComplex,
  onDiagonal,
  orNaN,
  reduceColumns,
  reduceMatrix,
  reduceRows,
  rowIndices,
  safeDivisor,
  select,
  takeRows,
  transposed,
  widthOf,
} from "./matrices.ts";
import { householderQr, orthogonalFactor } from "./qr.ts";
import { notDifferentiable, withJvpRule } from "./rules.ts";
import { euclideanLength, limitsOf, scalingAlong } from "./scaling.ts";
import { flipSigns, needsSignFlip } from "./signs.ts";

/** `a = u diag(values) vᴴ`, with the values as a descending column. */
export type Decomposition = [u: Tensor, values: Tensor, v: Tensor];

const isWide = (a: Tensor): boolean => provablyAtMost(addDims(heightOf(a), 1), widthOf(a));

/** One-sided Jacobi: rotates pairs of rows until all are orthogonal. */
function orthogonalizeRows(a: Tensor): Tensor {
  const { epsilon } = limitsOf(a.dtype);
  // The rounding error of a dot product. A rotation for anything smaller would only chase noise.
  const tolerance = toTensor("linalg.svd", widthOf(a), real(a).dtype).sqrt().mul(epsilon);
  const negligible = reduceMatrix("sum", absSquared(a)).mul(epsilon ** 4);
  return sweep([a], (partners, [x]) => {
    const squares = reduceRows("sum", absSquared(x));
    const coupling = reduceRows("sum", x.mul(conj(takeRows(x, partners))));
    const others = takeRows(squares, partners);
    const matters = op("and", op("min", squares, others).greater(negligible), rowIndices(a).notEqual(partners));
    const rotated = op("and", matters, abs1(coupling).greater(squares.sqrt().mul(others.sqrt()).mul(tolerance)));
    return { next: [rotateRows(x, rotationFor(partners, squares, select(rotated, coupling, 0)))], rotated };
  })[0];
}

/**
 * Returns the singular values, and rows that point along the right singular vectors. A QR first makes a tall matrix
 * square.
 */
function spectrum(a: Tensor) {
  const valid = allFinite(a);
  const unit = scalingAlong(a, [a.ndim - 2, a.ndim - 1]);
  const scaled = divideByReal(select(valid, a, 0), unit);
  const orthogonal = orthogonalizeRows(upperOf(householderQr(scaled)[0]));
  const [lengths, rows] = sortByValues(euclideanLength(orthogonal, [a.ndim - 1]), orthogonal, true);
  return { valid, scaled, rows, values: orNaN(valid, lengths.mul(unit)) };
}

/** Returns `width` orthonormal columns, of which the first point along those of `x`, even if some of those are zero. */
function basisAlong(x: Tensor, width: Dim): Tensor {
  const reflections = householderQr(x);
  const q = orthogonalFactor(reflections, width);
  const pivots = reduceRows("sum", select(onDiagonal(x), real(reflections[0]), 0));
  return select(reduceColumns("max", op("and", onDiagonal(q), pivots.less(0))), q.neg(), q);
}

function byJacobi(a: Tensor, full: boolean): Decomposition {
  if (isWide(a)) return byJacobi(adjoint(a), full).reverse() as Decomposition;
  const { valid, scaled, rows, values } = spectrum(a);
  const count = diagonalLength(a);
  const v = orthogonalFactor(householderQr(adjoint(rows)), full ? widthOf(a) : count);
  const u = basisAlong(scaled.matmul(firstColumns(v, count)), full ? heightOf(a) : count);
  return [orNaN(valid, u), values, orNaN(valid, v)];
}

function decompose(a: Tensor, full: boolean): Decomposition {
  const [values, u, v] = withKernel("linalg.svd", [a], (x) => {
    const [left, column, right] = byJacobi(x, full);
    return [column, left, right];
  });
  const backward = needsSignFlip(v);
  return [flipSigns(backward, u, diagonalLength(a)), values, flipSigns(backward, v)];
}

export const reducedSvd: (a: Tensor) => Decomposition = withJvpRule(
  "svd",
  (a: Tensor) => decompose(a, false),
  ([a], [da]) => {
    const [u, values, v] = reducedSvd(a);
    const row = transposed(values);
    const within = adjoint(u).matmul(da).matmul(v);
    const symmetric = hermitianPart(within);
    const stretch = divideOffDiagonalByGaps(symmetric, row.sub(values));
    const turn = divideOffDiagonalByGaps(within.sub(symmetric), row.add(values));
    let du = u.matmul(stretch.add(turn));
    let dv = v.matmul(stretch.sub(turn));
    // The values stay real, so u takes up any change of phase.
    if (isComplex(a)) du = du.add(u.mul(divideByReal(transposed(diagonalOf(within.sub(symmetric))), safeDivisor(row))));
    // On the longer side the vectors can also move out of the space that they span.
    if (heightOf(a) !== heightOf(values)) du = du.add(divideByGaps(da.matmul(v).sub(u.matmul(within)), row));
    if (widthOf(a) !== heightOf(values)) {
      const outside = adjoint(da)
        .matmul(u)
        .sub(v.matmul(adjoint(within)));
      dv = dv.add(divideByGaps(outside, row));
    }
    return [
      [u, values, v],
      [du, diagonalOf(real(within)), dv],
    ];
  },
);

export const fullSvd = notDifferentiable(
  "svd",
  (a: Tensor) => decompose(a, true),
  "linalg.svd of a matrix that is not square has no derivative with fullMatrices, as the further vectors are not unique. Pass { fullMatrices: false }.",
);

export const singularValues = withJvpRule(
  "svdvals",
  (a: Tensor): Tensor => withKernel("linalg.svd", [a], (x) => [spectrum(isWide(x) ? adjoint(x) : x).values])[0],
  ([a], [da]) => {
    const [u, values, v] = reducedSvd(a);
    return [values, transposed(reduceColumns("sum", real(conj(u).mul(da.matmul(v)))))];
  },
);
