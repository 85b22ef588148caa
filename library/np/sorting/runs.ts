import type { Tensor } from "../../core/tensor.ts";
import { scan } from "../../lax/control/loops.ts";
import { runFused } from "../../primitives/fused.ts";
import { op } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import { entriesAt, equals, orderBy, sortedBy } from "../../primitives/sort.ts";
import { flattened, iota, transpose } from "../../primitives/views.ts";

/** Returns the indices that sort the rows of a matrix, by a stable sort on each column, starting with the last. */
function orderOfRows(rows: Tensor): Tensor {
  const [length, width] = rows.type.shape;
  if (width === 1) return orderBy(0, [flattened(rows)]);
  const byColumn = (order: Tensor, column: Tensor): [Tensor, null] => [
    sortedBy(0, entriesAt(column, order), order),
    null,
  ];
  return scan(byColumn, iota([length], 0), transpose(rows, [1, 0]), { reverse: true })[0];
}

/**
 * Sorts the rows of a matrix. Returns the order, the sorted rows, and a mask of the rows that start a run of equal
 * ones.
 */
export function runsOf(rows: Tensor, equalNan: boolean): { order: Tensor; sorted: Tensor; starts: Tensor } {
  const [order, sorted, starts] = runFused(`runs ${equalNan}`, [rows], (matrix) => findRuns(matrix, equalNan));
  return { order, sorted, starts };
}

function findRuns(rows: Tensor, equalNan: boolean): Tensor[] {
  const order = orderOfRows(rows);
  const sorted = entriesAt(rows, order);
  const places = iota(order.type.shape, 0);
  const repeats = reduce("min", equals(sorted, entriesAt(sorted, op("sub", places, 1)), equalNan), [1]);
  return [order, sorted, op("or", op("eq", places, 0), op("not", repeats))];
}
