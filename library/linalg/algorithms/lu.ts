import { subDims } from "../../../compiler/ir/dim.ts";
import type { Tensor } from "../../core/tensor.ts";
import { tril, triu } from "../../np/creation/triangles.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { padWithZeros } from "../../primitives/views.ts";
import { withKernel } from "./composites.ts";
import {
  abs1,
  batchOf,
  broadcastBatch,
  columnAt,
  columnIndices,
  countedLoop,
  diagonalLength,
  firstColumns,
  firstRows,
  heightOf,
  identityFor,
  onDiagonal,
  rowAt,
  rowIndices,
  safeDivisor,
  select,
  takeRows,
  widthOf,
} from "./matrices.ts";
import { withJvpRule } from "./rules.ts";
import { invertLower, invertUpper, solveLower, solveUpper } from "./triangular.ts";

/**
 * An LU factorization: both factors packed in one matrix, the row of `a` that each row came from, and the sign of that
 * permutation.
 */
export type LuFactors = readonly [packed: Tensor, order: Tensor, parity: Tensor];

/** Gaussian elimination with partial pivoting. A column with no pivot is skipped, and leaves a zero in U. */
function eliminate(a: Tensor): LuFactors {
  const start = [a, broadcastBatch(a, rowIndices(a)), filled([...batchOf(a), 1, 1], 1, "int32")] as const;
  return countedLoop(diagonalLength(a), start, (j, [packed, order, parity]): LuFactors => {
    const rows = rowIndices(a);
    const columns = columnIndices(a);
    const column = columnAt(packed, j);
    const best = select(rows.less(j), -1, abs1(column)).argmax({ axis: -2, keepdims: true });
    const swapped = (x: Tensor): Tensor =>
      select(rows.equal(j), takeRows(x, best), select(rows.equal(best), rowAt(x, j), x));
    const multipliers = swapped(column).div(safeDivisor(takeRows(column, best)));
    const before = swapped(packed);
    const after = select(columns.equal(j), multipliers, before.sub(multipliers.mul(takeRows(packed, best))));
    return [
      select(op("and", rows.greater(j), columns.greaterEqual(j)), after, before),
      swapped(order),
      select(best.equal(j), parity, parity.neg()),
    ];
  });
}

export const lowerOf = (packed: Tensor): Tensor =>
  firstColumns(select(onDiagonal(packed), 1, tril(packed)), diagonalLength(packed));

export const upperOf = (packed: Tensor): Tensor => firstRows(triu(packed), diagonalLength(packed));

/** Extends a triangular factor to a square matrix, with ones on the rest of the diagonal. */
function completed(factor: Tensor, size = heightOf(factor)): Tensor {
  const none = factor.shape.map(() => 0);
  const high = [...none.slice(2), subDims(size, heightOf(factor)), subDims(size, widthOf(factor))];
  const square = padWithZeros("linalg.lu", factor, none, high);
  const added = op("and", onDiagonal(square), rowIndices(square).greaterEqual(diagonalLength(factor)));
  return select(added, 1, square);
}

export const luFactors: typeof eliminate = withJvpRule(
  "lu",
  (a: Tensor) => withKernel("linalg.lu", [a], eliminate),
  ([a], [da]) => {
    const factors = luFactors(a);
    const [packed, order] = factors;
    const l = completed(lowerOf(packed));
    const u = completed(upperOf(packed), widthOf(a));
    const left = invertLower(l, true).matmul(takeRows(da, order));
    const lower = tril(left.matmul(invertUpper(u)), { k: -1 });
    return [factors, [l.matmul(lower).add(triu(left.sub(lower.matmul(u)))), null, null]];
  },
);

const solveWith = ([packed, order]: LuFactors, b: Tensor): Tensor =>
  solveUpper(packed, solveLower(packed, takeRows(broadcastBatch(packed, b), order), true), false);

/** Solves `a x = b`. The derivative uses the same factors again. */
export const solveSquare = withJvpRule(
  "solve",
  (a: Tensor, b: Tensor): Tensor => solveWith(luFactors(a), b),
  ([a, b], [da, db]) => {
    const factors = luFactors(a);
    const x = solveWith(factors, b);
    return [x, solveWith(factors, db.sub(da.matmul(x)))];
  },
);

export const invert: (a: Tensor) => Tensor = withJvpRule(
  "inv",
  (a: Tensor) => solveWith(luFactors(a), identityFor(a, heightOf(a))),
  ([a], [da]) => {
    const inverse = invert(a);
    return [inverse, inverse.matmul(da).matmul(inverse).neg()];
  },
);
