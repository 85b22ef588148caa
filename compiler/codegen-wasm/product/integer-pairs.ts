import type { Expr } from "../../loops/expr.ts";
import { atomIndex, scaleIndex } from "../../loops/index-math.ts";
import { tripCount, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import type { ProductSchedule } from "./schedule.ts";
import { TILE } from "./tiles.ts";

// An integer product packs two neighbouring terms of its depth, as int16, where a float product has one float. Its
// rows, panels and tiles then have the layout of a float product of half the depth.

/** Packs the current term of the current columns, the first of which is `column` and has its first pair at `start`. */
export function packIntoPairs(
  e: WasmEmitter,
  schedule: Pick<ProductSchedule, "columns" | "depth" | "columnFactor">,
  column: Expr,
  start: Expr,
): void {
  const { k } = e;
  const { columns, depth, columnFactor } = schedule;
  const term = e.position(tripIndex(depth), "first");
  const offset = k.add(k.mul(k.shr(term, 1), 4 * TILE.columns), k.shl(k.and(term, 1), 1));
  const buffer = e.bufferAt("int16", k.add(k.sub(start, k.shl(column, 2)), offset));
  emitStore(e, { buffer, index: scaleIndex(atomIndex(columns.variable), 2), value: columnFactor });
}

/**
 * Puts a zero after the last term of the packed `row`. With an odd depth, it cancels the unused half of the last pair
 * in the panels.
 */
export function endRowOfPairs(e: WasmEmitter, { depth }: ProductSchedule, row: Expr): void {
  const { w, k } = e;
  e.push(w.access("i32.store16", e.scalar(k.add(row, k.shl(e.size(tripCount(depth)), 1))), 0, w.i32(0)));
}
