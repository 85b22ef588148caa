import { type Index, unflatten } from "../loops/index-math.ts";

/** How the elements of a matrix lie in a constant. */
export interface MatrixLayout {
  readonly depth: number;
  readonly columns: number;
  readonly termStride: number;
  readonly columnStride: number;
}

/**
 * Returns a function from a position in a constant of `size` elements to `[column, term]`, if the matrix is the whole
 * constant.
 */
export function matrixPosition(
  { depth, columns, termStride, columnStride }: MatrixLayout,
  size: number,
): ((position: Index) => Index[]) | undefined {
  if (size !== depth * columns) return undefined;
  if (termStride === 1 && columnStride === depth) return (position) => unflatten(position, [columns, depth]);
  if (columnStride === 1 && termStride === columns)
    return (position) => unflatten(position, [depth, columns]).toReversed();
  return undefined;
}
