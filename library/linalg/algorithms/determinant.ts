import { subDims } from "../../../compiler/ir/dim.ts";
import { expectingNaN } from "../../../compiler/ir/location.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { triu } from "../../np/creation/triangles.ts";
import { conj, real } from "../../np/elementwise/complex.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { narrow } from "../../primitives/views.ts";
import { invert, luFactors } from "./lu.ts";
import {
  batchOf,
  columnIndices,
  countedLoop,
  diagonalOf,
  divideByReal,
  heightOf,
  identityFor,
  isComplex,
  reduceColumns,
  reduceMatrix,
  rowAt,
  safeDivisor,
  select,
  takeRows,
  transposed,
  withRow,
  zerosFor,
} from "./matrices.ts";
import { householderQr } from "./qr.ts";
import { withJvpRule } from "./rules.ts";
import { limitsOf } from "./scaling.ts";
import { solveLower } from "./triangular.ts";

const traceOfProduct = (a: Tensor, b: Tensor): Tensor => reduceMatrix("sum", transposed(a).mul(b));

/**
 * Returns the product of a column. Complex columns use a loop, which rounds less than going through magnitudes and
 * angles.
 */
function productOf(column: Tensor): Tensor {
  if (!isComplex(column)) return reduceColumns("prod", column);
  const multiply = (i: Tensor, [product]: readonly [Tensor]) => [product.mul(rowAt(column, i))] as const;
  return countedLoop(heightOf(column), [identityFor(column, 1)], multiply)[0];
}

/** Returns the diagonal of a triangular factor, and the determinant of the other factors, which has magnitude 1. */
function pivotsOf(a: Tensor, method: string): [pivots: Tensor, parity: Tensor] {
  if (method === "qr") {
    const [packed, scales] = householderQr(a);
    return [diagonalOf(packed), productOf(select(scales.equal(0), 1, scales.div(safeDivisor(conj(scales))).neg()))];
  }
  const [packed, , parity] = luFactors(a);
  return [diagonalOf(packed), cast(parity, a.dtype)];
}

function signAndLog(pivots: Tensor, parity: Tensor): [sign: Tensor, log: Tensor] {
  const singular = reduceColumns("max", pivots.equal(0));
  const signs = isComplex(pivots) ? divideByReal(pivots, safeDivisor(pivots.abs())) : pivots.sign();
  return [
    select(singular, 0, productOf(signs).mul(parity)),
    select(singular, -Infinity, reduceColumns("sum", pivots.abs().log())),
  ];
}

export const logDeterminant: (a: Tensor, method: string) => [sign: Tensor, log: Tensor] = withJvpRule(
  "slogdet",
  (a: Tensor, method: string) => signAndLog(...pivotsOf(a, method)),
  ([a, method], [da]) => {
    const [sign, log] = logDeterminant(a, method);
    const rate = traceOfProduct(invert(a), da);
    return [
      [sign, log],
      [isComplex(a) ? sign.mul(rate.sub(real(rate))) : zerosFor(a, 1, 1), real(rate)],
    ];
  },
);

/**
 * Returns the adjugate of an upper triangle, by back substitution that multiplies the other rows instead of dividing
 * one.
 */
function adjugateOfUpper(u: Tensor): Tensor {
  const n = heightOf(u);
  const above = triu(u, { k: 1 });
  const pivots = diagonalOf(u);
  return countedLoop(n, [zerosFor(u, n, n), filled([...batchOf(u), 1, 1], 1, u.dtype)], (step, [done, product]) => {
    const i = op("sub", subDims(n, 1), step);
    const row = select(columnIndices(u).equal(i), product, rowAt(above, i).matmul(done).neg());
    const pivot = rowAt(pivots, i);
    return [withRow(done.mul(pivot), i, row), product.mul(pivot)] as const;
  })[0];
}

/** Returns the adjugate: the determinant times the inverse. Unlike the inverse, it exists for a singular matrix. */
const adjugate: (a: Tensor) => Tensor = withJvpRule(
  "adjugate",
  (a: Tensor) => {
    const [packed, order, parity] = luFactors(a);
    const elimination = solveLower(packed, takeRows(identityFor(a, heightOf(a)), order), true);
    return adjugateOfUpper(packed).matmul(elimination).mul(cast(parity, a.dtype));
  },
  ([a], [da]) => {
    const value = adjugate(a);
    const inverse = invert(a);
    return [value, value.mul(traceOfProduct(inverse, da)).sub(inverse.matmul(da).matmul(value))];
  },
);

/** The plain product is more accurate, but where a partial product might overflow or underflow, logarithms are used. */
function productOfPivots(a: Tensor): Tensor {
  const [pivots, parity] = pivotsOf(a, "lu");
  const [sign, log] = signAndLog(pivots, parity);
  const safe = reduceColumns("sum", pivots.abs().log().abs()).less((limitsOf(a.dtype).maxExponent - 2) * Math.LN2);
  return expectingNaN(() => select(safe, productOf(pivots).mul(parity), sign.mul(log.exp())));
}

const byElimination: typeof productOfPivots = withJvpRule("det", productOfPivots, ([a], [da]) => [
  byElimination(a),
  traceOfProduct(adjugate(a), da),
]);

/** Up to 3 × 3 the formula is written out, as in JAX. That is exact for small integers and needs no loop. */
export function determinant(a: Tensor): Tensor {
  const at = (i: number, j: number): Tensor => narrow(narrow(a, a.ndim - 2, i, 1), a.ndim - 1, j, 1);
  const minor = (i: number, j: number, k: number): Tensor =>
    at(i, j)
      .mul(at(i + 1, k))
      .sub(at(i, k).mul(at(i + 1, j)));
  const term = (j: number): Tensor => at(0, j).mul(minor(1, (j + 1) % 3, (j + 2) % 3));
  const n = heightOf(a);
  if (n === 1) return a;
  if (n === 2) return minor(0, 0, 1);
  return n === 3 ? term(0).add(term(1)).add(term(2)) : byElimination(a);
}
