import { type Dim, maxDim, minDim } from "../../ir/dim.ts";
import { factorUpper } from "./elimination.ts";
import {
  bidiagonalize,
  factorRows,
  formShiftedQ,
  multiplyByQ,
  reflectionWorkSize,
  tridiagonalize,
} from "./householder.ts";
import { type ProcedureWriter, procedure } from "./procedure.ts";
import { bidiagonalStep, iterate, tridiagonalStep } from "./qr-iteration.ts";
import { choose, chooseMatrix, int, type Matrix, type Place, type Term, termOf, type Vector } from "./terms.ts";
import { fill, largestOf, setIdentity, sortLargest, tabulate, unitFor } from "./vectors.ts";
import type { MatrixWorkSpace } from "./work-space.ts";

// Eigenvalues and singular values, by reduction to a band. That alone would round every value by a share of the
// largest. So the work is in float64 for either dtype, and rows and columns are first sorted by size, which keeps the
// small values of a graded matrix.

/**
 * Writes the largest magnitude of each row to `sizes`, and the positions of the `count` largest to the front of
 * `order`.
 */
const orderRows = procedure(
  "order_rows",
  (p, a: Matrix, rows: Term, columns: Term, count: Term, sizes: Vector, order: Vector) => {
    p.for(0, rows, (i) => p.set(sizes.at(i), largestOf(p, a.row(i), columns)));
    sortLargest(p, sizes, order, rows, count);
  },
);

/** `target[i, j] = source[rowOrder[i], columnOrder[j]] / unit`. */
const gather = procedure(
  "gather_matrix",
  (p, target: Matrix, source: Matrix, rows: Term, columns: Term, rowOrder: Vector, columnOrder: Vector, unit: Term) => {
    const factor = p.let(termOf("f64", 1).div(unit));
    tabulate(p, target, rows, columns, (i, j) => factor.mul(source.at(rowOrder.at(i), columnOrder.at(j))));
  },
);

/** Makes column `j` of `target` from row `ranks[j]` of `vectors`, whose element `i` belongs in row `order[i]`. */
const scatterVectors = procedure(
  "scatter_vectors",
  (p, target: Matrix, vectors: Matrix, count: Term, length: Term, ranks: Vector, order: Vector) =>
    p.for(0, length, (i) => {
      const row = p.view(target.row(order.at(i)));
      p.for(0, count, (j) => p.set(row.at(j), vectors.at(ranks.at(j), i)));
    }),
);

// A diagonal that spans more than this is graded. Below it, rounding by a share of the largest value costs a float64
// result at most two digits, and a float32 result none.
const GRADED = { f32: 2 ** 24, f64: 2 ** 7 };

/** The temporaries of `eigh`. `d` is the diagonal of the band, and `e` is the diagonal next to it. */
function allocateEigh(space: MatrixWorkSpace, side: Dim) {
  const n = space.size(side);
  const reduced = space.matrix("f64", side, side);
  const basis = space.matrix("f64", side, side);
  const [d, e, scales, leftScales, spare] = space.vectors(5, "f64", side);
  const [order, diagonalOrder, ranks] = space.vectors(3, "i32", side);
  const work = space.vector("f64", reflectionWorkSize(side, side));
  return { n, reduced, basis, d, e, scales, leftScales, spare, order, diagonalOrder, ranks, work };
}

type EighArrays = ReturnType<typeof allocateEigh>;

/** From the Cholesky factor in `reduced`, computes the eigenvalues in `d` and the eigenvectors in the rows of `basis`. */
function diagonalizeCholeskyFactor(
  p: ProcedureWriter,
  arrays: EighArrays,
  needsVectors: boolean,
  succeeded: Place,
): void {
  const { n, reduced, basis, d, e, scales, leftScales, spare, order, diagonalOrder, work } = arrays;
  p.for(0, n, (i) => {
    p.set(order.at(i), diagonalOrder.at(i));
    p.for(0, i, (j) => p.set(reduced.at(i, j), 0));
  });
  bidiagonalize(p, reduced, n, d, e, basis, leftScales, scales, spare);
  if (needsVectors) formShiftedQ(p, basis, reduced, scales, n, work);
  const rotated = { rows: basis, width: needsVectors ? n : int(0) };
  p.set(succeeded, iterate(p, bidiagonalStep, d, e, n, { rows: basis, width: int(0) }, rotated));
  p.for(0, n, (i) => p.set(d.at(i), d.at(i).square()));
}

/** Computes the same from the symmetric matrix in `reduced`, by way of its tridiagonal form. */
function diagonalizeSymmetric(p: ProcedureWriter, arrays: EighArrays, needsVectors: boolean, succeeded: Place): void {
  const { n, reduced, basis, d, e, scales, spare, work } = arrays;
  tridiagonalize(p, reduced, n, d, e, scales, spare);
  if (needsVectors) formShiftedQ(p, basis, reduced, scales, n, work);
  const rotated = { rows: basis, width: needsVectors ? n : int(0) };
  p.set(succeeded, iterate(p, tridiagonalStep, d, e, n, rotated, rotated));
}

/**
 * Computes the eigenvalues of a symmetric `a` in ascending order, and the eigenvectors if `vectors` is given. All are
 * NaN unless `a` is finite. A graded definite matrix, such as a covariance in mixed units, determines even its
 * smallest values to all digits. The tridiagonal form would lose some, so its values are computed as the squared
 * singular values of its Cholesky factor.
 */
export function eigh(
  p: ProcedureWriter,
  space: MatrixWorkSpace,
  side: Dim,
  a: Matrix,
  values: Vector,
  vectors?: Matrix,
): void {
  const arrays = allocateEigh(space, side);
  const { n, reduced, basis, d, spare, order, diagonalOrder, ranks, work } = arrays;

  orderRows(p, a, n, n, n, d, order);
  const largest = largestOf(p, d, n);
  const succeeded = p.let(largest.lt(Infinity));
  p.if(succeeded.and(n.gt(0)), () => {
    // With this sign, a negative definite matrix is positive definite.
    const unit = p.let(unitFor(p, largest).withSignOf(a.at(0, 0)));
    orderRows(p, a.diagonal().asMatrix(1), n, 1, n, d, diagonalOrder);
    const smallest = d.at(n.sub(1));
    const isFactored = p.let(smallest.gt(0).and(d.at(0).gt(smallest.mul(GRADED[a.type === "f32" ? "f32" : "f64"]))));
    p.if(isFactored, () => {
      gather(p, reduced, a, n, n, diagonalOrder, diagonalOrder, unit);
      factorUpper(p, reduced, n, work);
      p.for(0, n, (i) => p.set(isFactored, isFactored.and(reduced.at(i, i).gt(0))));
    });
    const needsVectors = vectors !== undefined;
    p.if(
      isFactored,
      () => diagonalizeCholeskyFactor(p, arrays, needsVectors, succeeded),
      () => {
        gather(p, reduced, a, n, n, order, order, unit);
        diagonalizeSymmetric(p, arrays, needsVectors, succeeded);
      },
    );
    p.for(0, n, (i) => p.set(spare.at(i), d.at(i).mul(unit).neg()));
    sortLargest(p, spare, ranks, n, n);
    // Unlike `neg`, this makes no negative zeros.
    p.for(0, n, (i) => p.set(values.at(i), termOf("f64", 0).sub(spare.at(i))));
    if (vectors) scatterVectors(p, vectors, basis, n, n, ranks, order);
  });
  p.if(succeeded.not(), () => {
    fill(p, values.asMatrix(1), n, 1, Number.NaN);
    if (vectors) fill(p, vectors, n, n, Number.NaN);
  });
}

/** Where the singular vectors of one side go, as `count` columns. */
export interface SingularVectors {
  readonly target: Matrix;
  readonly count: Dim;
}

const vectorCount = (space: MatrixWorkSpace, side?: SingularVectors): Term => space.size(side?.count ?? 0);

/**
 * Views `a` as a `tall` matrix of `m` × `n`, and allocates the temporaries of `svd`. The rows of `left` and `right`
 * receive the vectors of its long and its short side.
 */
function setUpSvd(
  p: ProcedureWriter,
  space: MatrixWorkSpace,
  [height, width]: readonly Dim[],
  a: Matrix,
  u?: SingularVectors,
  v?: SingularVectors,
) {
  const longSide = maxDim(height, width);
  const shortSide = minDim(height, width);
  const m = space.size(longSide);
  const n = space.size(shortSide);
  const isWide = p.let(space.size(height).lt(space.size(width)));
  const tall = p.view(chooseMatrix(isWide, a.transposed(), a));
  const longCount = p.let(choose(isWide, vectorCount(space, v), vectorCount(space, u)));
  const shortCount = p.let(choose(isWide, vectorCount(space, u), vectorCount(space, v)));
  const maxVectors = maxDim(u?.count ?? 0, v?.count ?? 0);

  const columns = space.matrix("f64", shortSide, longSide);
  const triangle = space.matrix("f64", shortSide, shortSide);
  const leftReflections = space.matrix("f64", shortSide, shortSide);
  const [d, e, scales, leftScales, rightScales] = space.vectors(5, "f64", shortSide);
  const spare = space.vector("f64", longSide);
  const [rowOrder, columnOrder, ranks] = space.vectors(3, "i32", longSide);
  const work = space.vector("f64", reflectionWorkSize(longSide, shortSide));
  const left = { rows: space.matrix("f64", maxVectors, longSide), width: p.let(longCount.min(n)) };
  const right = { rows: space.matrix("f64", minDim(maxVectors, shortSide), shortSide), width: shortCount };
  const sizes = { m, n, isWide, longCount, shortCount };
  const matrices = { tall, columns, triangle, leftReflections, left, right };
  const vectors = { d, e, scales, leftScales, rightScales, spare, rowOrder, columnOrder, ranks, work };
  return { ...sizes, ...matrices, ...vectors };
}

type SvdState = ReturnType<typeof setUpSvd>;

/** Factors the matrix in `columns` as Q R, and diagonalizes R. That leaves the singular values, with signs, in `d`. */
function diagonalizeTall(p: ProcedureWriter, state: SvdState, succeeded: Place): void {
  const { m, n, longCount, shortCount, columns, triangle, leftReflections, left, right } = state;
  const { d, e, scales, leftScales, rightScales, spare, work } = state;
  factorRows(p, columns, n, m, scales, work);
  tabulate(p, triangle, n, n, (i, j) => choose(j.ge(i), columns.at(j, i), 0));
  bidiagonalize(p, triangle, n, d, e, leftReflections, leftScales, rightScales, spare);
  p.if(longCount.gt(0), () => {
    setIdentity(p, left.rows, longCount, m);
    multiplyByQ(p, left.rows, n, leftReflections, leftScales, n, n, 1, work);
  });
  p.if(shortCount.gt(0), () => formShiftedQ(p, right.rows, triangle, rightScales, n, work));
  p.set(succeeded, iterate(p, bidiagonalStep, d, e, n, left, right));
}

/** Multiplies the vectors of the long side by Q, and writes those of both sides in the order of their values. */
function writeSingularVectors(p: ProcedureWriter, state: SvdState, uTarget: Matrix, vTarget: Matrix): void {
  const { m, n, isWide, longCount, shortCount, columns, left, right } = state;
  const { d, scales, rowOrder, columnOrder, ranks, work } = state;
  // The vector of the long side takes the sign of its value.
  p.for(0, left.width, (i) =>
    p.if(d.at(i).lt(0), () => p.for(0, n, (j) => p.set(left.rows.at(i, j), left.rows.at(i, j).neg()))),
  );
  p.for(n, m, (i) => p.set(ranks.at(i), i));
  p.if(longCount.gt(0), () => {
    multiplyByQ(p, left.rows, longCount, columns, scales, n, m, 0, work);
    scatterVectors(p, chooseMatrix(isWide, vTarget, uTarget), left.rows, longCount, m, ranks, rowOrder);
  });
  scatterVectors(p, chooseMatrix(isWide, uTarget, vTarget), right.rows, shortCount, n, ranks, columnOrder);
}

/**
 * Computes the singular values of `a` in descending order, and whichever of `u` and `v` are given. A wide matrix is
 * transposed. The tall one is factored as Q R, and only R is made bidiagonal. So only the vectors of the long side
 * cost more than for a square matrix.
 */
export function svd(
  p: ProcedureWriter,
  space: MatrixWorkSpace,
  [height, width]: readonly Dim[],
  a: Matrix,
  values: Vector,
  u?: SingularVectors,
  v?: SingularVectors,
): void {
  const state = setUpSvd(p, space, [height, width], a, u, v);
  const { m, n, tall, columns, d, spare, rowOrder, columnOrder, ranks } = state;

  orderRows(p, tall, m, n, n, spare, rowOrder);
  orderRows(p, tall.transposed(), n, m, n, d, columnOrder);
  const largest = largestOf(p, d, n);
  const succeeded = p.let(largest.lt(Infinity));
  p.if(succeeded, () => {
    const unit = unitFor(p, largest);
    gather(p, columns, tall.transposed(), n, m, columnOrder, rowOrder, unit);
    diagonalizeTall(p, state, succeeded);

    p.for(0, n, (i) => p.set(spare.at(i), d.at(i).abs()));
    sortLargest(p, spare, ranks, n, n);
    p.for(0, n, (i) => p.set(values.at(i), spare.at(i).mul(unit)));
    const uTarget = (u ?? v)?.target;
    const vTarget = (v ?? u)?.target;
    if (uTarget && vTarget) writeSingularVectors(p, state, uTarget, vTarget);
  });
  p.if(succeeded.not(), () => {
    fill(p, values.asMatrix(1), n, 1, Number.NaN);
    if (u) fill(p, u.target, space.size(height), vectorCount(space, u), Number.NaN);
    if (v) fill(p, v.target, space.size(width), vectorCount(space, v), Number.NaN);
  });
}
