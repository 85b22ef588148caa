import { type Dim, subDims } from "../../../compiler/ir/dim.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tril, triu } from "../../np/creation/triangles.ts";
import { conj, imag, real } from "../../np/elementwise/complex.ts";
import { op } from "../../primitives/pointwise.ts";
import { withKernel } from "./composites.ts";
import { upperOf } from "./lu.ts";
import {
  adjoint,
  columnAt,
  columnNumbers,
  diagonalLength,
  down,
  firstColumns,
  heightOf,
  identityFor,
  isComplex,
  nonzero,
  onDiagonal,
  over,
  repeat,
  rowAt,
  rowNumbers,
  select,
  squaredSize,
  withRow,
  zerosFor,
} from "./matrices.ts";
import { withoutRule, withRule } from "./rules.ts";
import { unitOf } from "./scaling.ts";
import { invertUpper } from "./triangular.ts";

/** LAPACK's packed QR: R, and below it the vector `v` of each reflection `I - scale v vᴴ`, without its leading 1. */
type Reflections = readonly [packed: Tensor, scales: Tensor];

const reflected = (x: Tensor, v: Tensor, scale: Tensor): Tensor => x.sub(v.mul(adjoint(v).matmul(x).mul(scale)));

/** Householder's method, with LAPACK's signs. A column that is already zero below the diagonal is not reflected. */
function householder(a: Tensor): Reflections {
  const count = diagonalLength(a);
  return repeat(count, [a, zerosFor(a, count, 1)], (j, [packed, scales]): Reflections => {
    const rows = rowNumbers(a);
    const columns = columnNumbers(a);
    const unscaled = select(rows.less(j), 0, columnAt(packed, j));
    // Work on the scaled column, and scale only the pivot back. A subnormal length has too few digits for an orthogonal
    // reflection.
    const unit = unitOf(unscaled, [a.ndim - 2]);
    const column = over(unscaled, unit);
    const head = rowAt(column, j);
    const tail = select(rows.greater(j), column, 0);
    const length = down("sum", squaredSize(column)).sqrt();
    const needed = op("or", down("max", tail.notEqual(0)), imag(head).notEqual(0));
    const pivot = select(needed, select(real(head).less(0), length, length.neg()), real(head));
    const scale = select(needed, over(head, nonzero(pivot)).neg().add(1), 0);
    const v = select(rows.equal(j), 1, over(tail, nonzero(pivot)).div(nonzero(scale).neg()));
    const finished = select(rows.equal(j), pivot.mul(unit), v);
    const next = select(columns.equal(j), finished, reflected(packed, v, conj(scale)));
    return [select(op("or", rows.less(j), columns.less(j)), packed, next), withRow(scales, j, scale)];
  });
}

export const reflect = (a: Tensor): Reflections => withKernel("linalg.householder", [a], householder);

function householderProduct([packed, scales]: Reflections, width: Dim): Tensor {
  const count = heightOf(scales);
  return repeat(count, [identityFor(packed, heightOf(packed), width)], (step, [q]) => {
    const j = op("sub", subDims(count, 1), step);
    const rows = rowNumbers(packed);
    const v = select(rows.less(j), 0, select(rows.equal(j), 1, columnAt(packed, j)));
    return [reflected(q, v, rowAt(scales, j))] as const;
  })[0];
}

/** Returns the first `width` columns of Q. */
export const orthogonalOf = (reflections: Reflections, width: Dim): Tensor =>
  withKernel("linalg.householder_product", reflections, (packed, scales) => [
    householderProduct([packed, scales], width),
  ])[0];

export const reducedQr: (a: Tensor) => [q: Tensor, r: Tensor] = withRule(
  "qr",
  (a: Tensor): [Tensor, Tensor] => {
    const reflections = reflect(a);
    return [orthogonalOf(reflections, diagonalLength(a)), upperOf(reflections[0])];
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

export const completeQr = withoutRule(
  "qr",
  (a: Tensor): [q: Tensor, r: Tensor] => {
    const reflections = reflect(a);
    return [orthogonalOf(reflections, heightOf(a)), triu(reflections[0])];
  },
  'linalg.qr of a tall matrix has no derivative in the mode "complete", as the further columns of Q are not unique. Use the mode "reduced".',
);

export const rawQr = withoutRule(
  "qr",
  reflect,
  'linalg.qr has no derivative in the mode "raw". Use the mode "reduced".',
);
