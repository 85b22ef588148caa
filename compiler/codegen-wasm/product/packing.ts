import { exactQuotient } from "../../ir/dim.ts";
import { DTYPE_OF, type Expr, reachable } from "../../loops/expr.ts";
import { scaleIndex, strideOf, ZERO } from "../../loops/index-math.ts";
import { type Loop, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { bodyCost, stepsFor } from "../nest/schedule.ts";
import { packByteRow } from "./byte-rows.ts";
import { endRowOfPairs, packIntoPairs } from "./integer-pairs.ts";
import { emitNarrowPacking } from "./narrow-panels.ts";
import { type ProductSchedule, packedBytes } from "./schedule.ts";
import { elementBytes, PANEL_STEP_BYTES, panelColumns, RUN_POINTER_BYTES } from "./tiles.ts";

// Emits the code that copies the factors of a product into the layouts that the tile functions read. A factor may be
// any expression, so padding, transposes and the windows of a convolution are all resolved here.

/** Packs the columns of `subrange` into panels, the first of them at `panels`. */
export function packColumns(
  e: WasmEmitter,
  schedule: Pick<ProductSchedule, "columns" | "depth" | "columnFactor" | "panelBytes" | "pairs" | "doubles">,
  panels: Expr,
  subrange: LoopRange | undefined,
  inLanes = true,
): void {
  const { w, k } = e;
  const { columns, depth, columnFactor, panelBytes } = schedule;
  const width = panelColumns(schedule);
  const within = (column: Expr): Expr => (subrange ? k.sub(column, subrange.start) : column);
  const panelOf = (column: Expr): Expr =>
    k.add(panels, k.mul(k.shr(within(column), Math.log2(width)), e.size(panelBytes)));
  if (exactQuotient(columns.extent, width) === undefined) {
    // The unused lanes of the last panel are never stored, but a stale subnormal there would slow the arithmetic.
    const end = subrange?.end ?? e.size(columns.extent);
    const partial = k.compare("ne", k.and(end, width - 1), 0);
    e.push(w.if(e.scalar(partial), [w.zeroFill(e.scalar(panelOf(end)), e.scalar(e.size(panelBytes)))]));
  }
  const copy = (column: Expr): void => {
    const start = k.add(panelOf(column), k.shl(k.and(column, width - 1), Math.log2(elementBytes(schedule))));
    if (schedule.pairs) return packIntoPairs(e, schedule, column, start);
    const address = e.value(e.position(scaleIndex(tripIndex(depth), PANEL_STEP_BYTES), "first", 1, start));
    if (!e.lanes)
      return e.push(w.access(schedule.doubles ? "f64.store" : "f32.store", address.get(0), 0, e.scalar(columnFactor)));
    const value = e.vector(columnFactor);
    for (let i = 0; i < e.vectorsOf(columnFactor.type); i++)
      e.push(w.access("v128.store", address.get(0), i * VECTOR_BYTES, value.get(i)));
  };
  const steps = inLanes ? [width, 1] : [1];
  if (columnFactor.op === "load" && strideOf(columnFactor.index, columns.variable) === 1) {
    // The columns are contiguous, so put them innermost and read the source in order.
    return emitLoops(e, depth, () => emitLoop(e, columns, steps, copy, subrange));
  }
  // The loops that padding depends on go outside, so that its tests are hoisted.
  const guards = reachable([columnFactor]).flatMap((expr) => (expr.op === "load" ? expr.operands : []));
  const isTested = ({ variable }: Loop): number => +guards.some((guard) => guard.variables.has(variable));
  const order = depth.toSorted((a, b) => isTested(b) - isTested(a));
  emitLoop(e, columns, steps, (column) => emitLoops(e, order, () => copy(column)), subrange);
}

/** Computes the current row of the row factor, and stores it contiguously at `target`. */
export function packRow(
  e: WasmEmitter,
  { rowFactor, rowDepth: depth, pairs }: Pick<ProductSchedule, "rowFactor" | "rowDepth" | "pairs">,
  target: Expr,
): void {
  const dtype = pairs ? "int16" : DTYPE_OF[rowFactor.type];
  const store = { buffer: e.bufferAt(dtype, target), index: tripIndex(depth), value: rowFactor };
  const last = depth[depth.length - 1];
  const steps = stepsFor(last, bodyCost(reachable([rowFactor]), [store], last.variable, true), dtype === "float64");
  emitLoops(e, depth.slice(0, -1), () => emitLoop(e, last, steps, () => emitStore(e, store)));
}

/**
 * Writes the pointers to the runs of the current row, starting at `pointers`. If the row is packed, it goes to
 * `target`. If it is read in place, `target` is a row of zeros for the padding.
 */
export function pointAtRow(e: WasmEmitter, schedule: ProductSchedule, pointers: Expr, target: Expr): void {
  const { rowDepth, inPlace } = schedule;
  const buffer = e.bufferAt("int32", pointers);
  if (!inPlace) {
    if (schedule.byteRows) packByteRow(e, schedule.byteRows, rowDepth, target);
    else packRow(e, schedule, target);
    if (schedule.pairs && !schedule.byteRows) endRowOfPairs(e, schedule, target);
    return emitStore(e, { buffer, index: ZERO, value: target });
  }
  const runs = rowDepth.slice(0, -1);
  emitLoops(e, runs, () => {
    const [guard] = inPlace.operands;
    const address = e.address(inPlace.buffer, inPlace.index, "first");
    const value = guard ? e.k.select(guard, address, target) : address;
    emitStore(e, { buffer, index: scaleIndex(tripIndex(runs), RUN_POINTER_BYTES / 4), value });
  });
}

/** Where the prepacked panels of the current batch entry are. */
export const prepackedPanels = (e: WasmEmitter, schedule: ProductSchedule, packed: Expr): Expr =>
  e.position(scaleIndex(tripIndex(schedule.prepacked?.batch ?? []), packedBytes(schedule)), "first", 1, packed);

/** Packs a constant column factor, all of it, at `packed`. */
export function emitPrepacking(e: WasmEmitter, schedule: ProductSchedule, packed: Expr): void {
  emitLoops(e, schedule.prepacked?.batch ?? [], () => {
    const panels = prepackedPanels(e, schedule, packed);
    if (schedule.narrow) emitNarrowPacking(e, schedule, schedule.narrow, panels);
    else packColumns(e, schedule, panels, undefined);
  });
}
