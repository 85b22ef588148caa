import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { type Expr, reachable } from "../../loops/expr.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import { TERM_COST } from "../family.ts";
import { LANES } from "../instructions.ts";
import { bodyCost } from "../nest/schedule.ts";
import type { ProductSchedule } from "./schedule.ts";
import { panelColumns } from "./tiles.ts";

// The cost of starting a loop that packs a run.
const RUN_COST = 4;

/** The cost of packing `factor` along all of `loop`. */
function packingCost(factor: Expr, { variable, extent }: Loop, sizeOf: SizeEstimate): number {
  const each = (vector: boolean): number => 1 + bodyCost(reachable([factor]), [], variable, vector);
  const length = sizeOf(extent);
  return RUN_COST + Math.floor(length / LANES) * each(true) + (length % LANES) * each(false);
}

/**
 * The cost of a convolution in this family beyond its multiply-adds. Each pixel is packed once for every tap, and the
 * features are rounded up to a whole panel. With few features, that is most of the time.
 */
export function windowCost(schedule: ProductSchedule, sizeOf: SizeEstimate): number {
  const { batch, rows, columns, depth, rowDepth, rowFactor, columnFactor, inPlace, prepacked, pairs } = schedule;
  // The depth of a matmul is one loop, whereas taps do not merge.
  if (pairs || (depth.length === 1 && rowDepth.length === 1)) return 0;
  const count = (loops: readonly Loop[]): number => sizeOf(tripCount(loops));
  const width = sizeOf(columns.extent);
  const panel = panelColumns(schedule);
  const spareLanes = count([...rows, ...depth]) * (Math.ceil(width / panel) * panel - width) * TERM_COST;
  const runs = count([...rows, ...rowDepth.slice(0, -1)]);
  const packingRows = inPlace ? 0 : runs * packingCost(rowFactor, rowDepth[rowDepth.length - 1], sizeOf);
  const packingColumns = prepacked ? 0 : count(depth) * packingCost(columnFactor, columns, sizeOf);
  return count(batch) * (spareLanes + packingRows + packingColumns);
}
