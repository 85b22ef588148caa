import { type Dim, subDims } from "../../../compiler/ir/dim.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tril, triu } from "../../np/creation/triangles.ts";
import { conj, imag, real } from "../../np/elementwise/complex.ts";
import { op } from "../../primitives/pointwise.ts";
import { withKernel } from "./composites.ts";
import { upperOf } from "./lu.ts";
import {
  absSquared,
  adjoint,
  columnAt,
  columnIndices,
  countedLoop,
  diagonalLength,
  divideByReal,
  firstColumns,
  heightOf,
  identityFor,
  isComplex,
  onDiagonal,
  reduceColumns,
  rowAt,
  rowIndices,
  safeDivisor,
  select,
  withRow,
  zerosFor,
} from "./matrices.ts";
import { notDifferentiable, withJvpRule } from "./rules.ts";
import { scalingAlong } from "./scaling.ts";
import { invertUpper } from "./triangular.ts";

/** LAPACK's packed QR: R, and below it the vector `v` of each reflection `I - scale v vᴴ`, without its leading 1. */
type Reflections = readonly [packed: Tensor, scales: Tensor];

const reflected = (x: Tensor, v: Tensor, scale: Tensor): Tensor => x.sub(v.mul(adjoint(v).matmul(x).mul(scale)));

/** Householder's method, with LAPACK's signs. A column that is already zero below the diagonal is not reflected. */
function householder(a: Tensor): Reflections {
  const count = diagonalLength(a);
  return countedLoop(count, [a, zerosFor(a, count, 1)], (j, [packed, scales]): Reflections => {
    const rows = rowIndices(a);
    const columns = columnIndices(a);
    const unscaled = select(rows.less(j), 0, columnAt(packed, j));
    // Work on the scaled column, and scale only the pivot back. A subnormal length has too few digits for an orthogonal
    // reflection.
    const unit = scalingAlong(unscaled, [a.ndim - 2]);
    const column = divideByReal(unscaled, unit);
    const head = rowAt(column, j);
    const tail = select(rows.greater(j), column, 0);
    const length = reduceColumns("sum", absSquared(column)).sqrt();
    const needed = op("or", reduceColumns("max", tail.notEqual(0)), imag(head).notEqual(0));
    const pivot = select(needed, select(real(head).less(0), length, length.neg()), real(head));
    const scale = select(needed, divideByReal(head, safeDivisor(pivot)).neg().add(1), 0);
    const v = select(rows.equal(j), 1, divideByReal(tail, safeDivisor(pivot)).div(safeDivisor(scale).neg()));
    const finished = select(rows.equal(j), pivot.mul(unit), v);
    const next = select(columns.equal(j), finished, reflected(packed, v, conj(scale)));
    return [select(op("or", rows.less(j), columns.less(j)), packed, next), withRow(scales, j, scale)];
  });
}

export const householderQr = (a: Tensor): Reflections => withKernel("linalg.householder", [a], householder);

function householderProduct([packed, scales]: Reflections, width: Dim): Tensor {
  const count = heightOf(scales);
  return countedLoop(count, [identityFor(packed, heightOf(packed), width)], (step, [q]) => {
    const j = op("sub", subDims(count, 1), step);
    const rows = rowIndices(packed);
    const v = select(rows.less(j), 0, select(rows.equal(j), 1, columnAt(packed, j)));
    return [reflected(q, v, rowAt(scales, j))] as const;
  })[0];
}

/** Returns the first `width` columns of Q. */
export const orthogonalFactor = (reflections: Reflections, width: Dim): Tensor =>
  withKernel("linalg.householder_product", reflections, (packed, scales) => [
    householderProduct([packed, scales], width),
  ])[0];

export const reducedQr: (a: Tensor) => [q: Tensor, r: Tensor] = withJvpRule(
  "qr",
  (a: Tensor): [Tensor, Tensor] => {
    const reflections = householderQr(a);
    return [orthogonalFactor(reflections, diagonalLength(a)), upperOf(reflections[0])];
  },
  ([a], [da]) => {
    const [q, r] = reducedQr(a);
    const count = diagonalLength(a);
    const moved = firstColumns(da, count).matmul(invertUpper(firstColumns(r, count)));
    const within = adjoint(q).matmul(moved);
    const below = tril(within, { k: -1 });
    const skew = below.sub(adjoint(below));
    // The diagonal of R stays real.
    const turn = isComplex(a) ? select(onDiagonal(within), within.sub(real(within)), skew) : skew;
    const dq = moved.add(q.matmul(turn.sub(within)));
    return [
      [q, r],
      [dq, triu(adjoint(q).matmul(da).sub(turn.matmul(r)))],
    ];
  },
);

export const completeQr = notDifferentiable(
  "qr",
  (a: Tensor): [q: Tensor, r: Tensor] => {
    const reflections = householderQr(a);
    return [orthogonalFactor(reflections, heightOf(a)), triu(reflections[0])];
  },
  'linalg.qr of a tall matrix has no derivative in the mode "complete", as the further columns of Q are not unique. Use the mode "reduced".',
);

export const rawQr = notDifferentiable(
  "qr",
  householderQr,
  'linalg.qr has no derivative in the mode "raw". Use the mode "reduced".',
);
