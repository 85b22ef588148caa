import { type Expr, reachable } from "../loops/expr.ts";
import type { Variable } from "../loops/index-math.ts";
import { byStride, type Loop, mergeLoops, tripCount } from "../loops/loops.ts";
import { expressionsOf, indicesOf, type ProductKernel } from "./kernel.ts";

/**
 * A product kernel seen as a batched matmul: `rows × depth` times `depth × columns`, for each point of `batch`.
 *
 * The column factor is the one that varies along the contiguous axis of the result, and it may be either operand. In a
 * channels-first convolution, for example, the pixels are the columns.
 */
export interface ProductShape {
  /** All the outer loops, merged where they can be, in the order in which the result lies in memory. */
  readonly outer: readonly Loop[];
  /** The outer loops that only the row factor depends on, those that only the column factor depends on, and the rest. */
  readonly rows: readonly Loop[];
  readonly columns: readonly Loop[];
  readonly batch: readonly Loop[];
  /** The variables of the inner loops, in the memory order of the row factor. */
  readonly depth: readonly Variable[];
  readonly rowFactor: Expr;
  readonly columnFactor: Expr;
}

export function shapeOfProduct(kernel: ProductKernel): ProductShape {
  const { factors, stores } = kernel;
  const outer = mergeLoops(byStride(kernel.outer, stores[0].index), indicesOf(expressionsOf(kernel), stores));
  const contiguous = outer.at(-1)?.variable;
  const [rowFactor, columnFactor] = contiguous && factors[0].variables.has(contiguous) ? factors.toReversed() : factors;
  const loopsOnlyOf = (factor: Expr, other: Expr): Loop[] =>
    outer.filter(({ variable }) => factor.variables.has(variable) && !other.variables.has(variable));
  const rows = loopsOnlyOf(rowFactor, columnFactor);
  const columns = loopsOnlyOf(columnFactor, rowFactor);
  const batch = outer.filter((loop) => !rows.includes(loop) && !columns.includes(loop));
  const rowLoad = reachable([rowFactor]).find((expr) => expr.op === "load");
  return { outer, rows, columns, batch, depth: byStride(kernel.inner, rowLoad?.index), rowFactor, columnFactor };
}

/** Returns text such as `12 products of 128 × 64 × 128`. `sides` are the loops of the rows, the depth and the columns. */
export function describeShape(batch: readonly Loop[], ...sides: (readonly Loop[])[]): string {
  return `${batch.length > 0 ? `${tripCount(batch)} products` : "product"} of ${sides.map(tripCount).join(" × ")}`;
}
