import { ALIGNMENT } from "../../../runtime/wasm/memory.ts";
import { addDims, type Dim, exactQuotient, mulDims, roundUpDim } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import { quotientArithmetic } from "../../loops/arithmetic.ts";
import { DTYPE_OF, type Expr, reachable } from "../../loops/expr.ts";
import { atomIndex, scaleIndex, strideOf, ZERO } from "../../loops/index-math.ts";
import { type Loop, tripCount, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { Emitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { bodyCost, stepsFor } from "../nest/schedule.ts";
import { emitShared } from "../sharing.ts";
import { packByteRow } from "./byte-rows.ts";
import { multiplyBytesFunction } from "./byte-tiles.ts";
import { endRowOfPairs, packIntoPairs } from "./integer-pairs.ts";
import { emitNarrowPacking } from "./narrow-panels.ts";
import { depthSteps, type ProductSchedule, packedBytes, sharedLoops, workPanelBytes } from "./schedule.ts";
import { multiplyGenerator } from "./tile-family.ts";
import { elementBytes, PANEL_STEP_BYTES, panelColumns, RUN_POINTER_BYTES, TILE } from "./tiles.ts";

// Both factors are any expressions, so padding, transposes and the windows of a convolution are worked out as they are
// packed, a few rows or a block of columns at a time. The epilogue runs on each finished strip while that is in L1.

/** Packs the columns of `subrange` into panels, the first of them at `panels`. */
export function packColumns(
  e: Emitter,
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
    // What the spare lanes of the last panel hold is never stored, but a subnormal there would be slow.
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
    // The source is read in the order in which it lies.
    return emitLoops(e, depth, () => emitLoop(e, columns, steps, copy, subrange));
  }
  // The loops that padding depends on go outside, so that its tests are hoisted.
  const guards = reachable([columnFactor]).flatMap((expr) => (expr.op === "load" ? expr.operands : []));
  const isTested = ({ variable }: Loop): number => +guards.some((guard) => guard.variables.has(variable));
  const order = depth.toSorted((a, b) => isTested(b) - isTested(a));
  emitLoop(e, columns, steps, (column) => emitLoops(e, order, () => copy(column)), subrange);
}

/** Runs `body` with the counters of `rows` at the row-major position `row`. */
export function atRow(e: Emitter, rows: readonly Loop[], row: Expr, body: () => void): void {
  const last = rows.at(-1);
  if (!last) return body();
  const { k } = e;
  const before = quotientArithmetic(k, row, last.extent, e.symbol);
  const position = rows.length === 1 ? row : k.sub(row, k.mul(before, e.size(last.extent)));
  e.counting(last.variable, position, 0, () => atRow(e, rows.slice(0, -1), before, body));
}

/** Fills `spare` with the present row of the row factor. */
export function packRow(
  e: Emitter,
  { rowFactor, rowDepth: depth, pairs }: Pick<ProductSchedule, "rowFactor" | "rowDepth" | "pairs">,
  spare: Expr,
): void {
  const dtype = pairs ? "int16" : DTYPE_OF[rowFactor.type];
  const store = { buffer: e.bufferAt(dtype, spare), index: tripIndex(depth), value: rowFactor };
  const last = depth[depth.length - 1];
  const steps = stepsFor(last, bodyCost(reachable([rowFactor]), [store], last.variable, true), dtype === "float64");
  emitLoops(e, depth.slice(0, -1), () => emitLoop(e, last, steps, () => emitStore(e, store)));
}

/** Writes the pointers to the runs of the present row, from `pointers` on. `spare` is a row to pack into, or of zeros. */
function pointAtRow(e: Emitter, schedule: ProductSchedule, pointers: Expr, spare: Expr): void {
  const { rowDepth, inPlace } = schedule;
  const buffer = e.bufferAt("int32", pointers);
  if (!inPlace) {
    if (schedule.byteRows) packByteRow(e, schedule.byteRows, rowDepth, spare);
    else packRow(e, schedule, spare);
    if (schedule.pairs && !schedule.byteRows) endRowOfPairs(e, schedule, spare);
    return emitStore(e, { buffer, index: ZERO, value: spare });
  }
  const runs = rowDepth.slice(0, -1);
  emitLoops(e, runs, () => {
    const [guard] = inPlace.operands;
    const address = e.address(inPlace.buffer, inPlace.index, "first");
    const value = guard ? e.k.select(guard, address, spare) : address;
    emitStore(e, { buffer, index: scaleIndex(tripIndex(runs), RUN_POINTER_BYTES / 4), value });
  });
}

/** Where the prepacked panels of the present batch entry are. */
const prepackedPanels = (e: Emitter, schedule: ProductSchedule, packed: Expr): Expr =>
  e.position(scaleIndex(tripIndex(schedule.prepacked?.batch ?? []), packedBytes(schedule)), "first", 1, packed);

/** Packs a constant column factor, all of it, at `packed`. */
export function emitPrepacking(e: Emitter, schedule: ProductSchedule, packed: Expr): void {
  emitLoops(e, schedule.prepacked?.batch ?? [], () => {
    const panels = prepackedPanels(e, schedule, packed);
    if (schedule.narrow) emitNarrowPacking(e, schedule, schedule.narrow, panels);
    else packColumns(e, schedule, panels, undefined);
  });
}

/** Emits `kernel` in tiles. Gives the number of bytes that it needs at `work`. */
export function emitProduct(
  e: Emitter,
  kernel: ProductKernel,
  schedule: ProductSchedule,
  work: Expr,
  packed: Expr,
): Dim {
  const { w, k } = e;
  const { batch, rows, columns, rowDepth, blockColumns, panelBytes, blockRows, prepacked, narrow, inPlace } = schedule;
  const { pairs, doubles, tileRows, inFamily } = schedule;
  const bytes = elementBytes(schedule);
  const width = panelColumns(schedule);
  let workBytes: Dim = 0;
  const reserve = (size: Dim): Expr => {
    const address = k.add(work, e.bytes(workBytes));
    workBytes = addDims(workBytes, roundUpDim(size, ALIGNMENT));
    return address;
  };
  const run = inPlace ? tripCount(rowDepth.slice(-1)) : depthSteps(schedule);
  // The spare cache line keeps many rows out of each other's cache sets.
  const stripRowBytes = bytes * blockColumns + (narrow || inFamily ? ALIGNMENT : 0);
  const spareRowBytes = addDims(mulDims(run, bytes), ALIGNMENT);
  const tilePointerBytes = mulDims(inPlace ? tripCount(rowDepth.slice(0, -1)) : 1, RUN_POINTER_BYTES);
  const rowPointers = reserve(mulDims(tilePointerBytes, blockRows / tileRows));
  const strip = reserve(blockRows * stripRowBytes);
  const spareRows = reserve(mulDims(spareRowBytes, blockRows));
  const panelsInWork = schedule.byteRows ? 2 : narrow ? 1 : prepacked ? 0 : blockColumns / width;
  const block = reserve(mulDims(workPanelBytes(schedule), panelsInWork));

  if (inPlace?.operands.length) e.push(w.zeroFill(e.scalar(spareRows), e.scalar(e.size(spareRowBytes))));

  const zero = k.constant("i32", 0);
  const pointersOf = (row: Expr): Expr => {
    if (blockRows === tileRows) return k.add(rowPointers, k.shl(row, 2));
    const tile = k.mul(k.shr(row, Math.log2(TILE.rows)), e.size(tilePointerBytes));
    return k.add(k.add(rowPointers, tile), k.shl(k.and(row, TILE.rows - 1), 2));
  };

  const multiplyBlock = (subrange: LoopRange | undefined, ownRows: LoopRange | undefined): void => {
    const firstColumn = subrange?.start ?? zero;
    const columnCount = subrange ? k.sub(subrange.end, subrange.start) : e.size(columns.extent);
    const skipped = k.mul(k.shr(firstColumn, Math.log2(width)), e.size(panelBytes));
    const panels = prepacked ? k.add(prepackedPanels(e, schedule, packed), skipped) : block;
    if (!prepacked) packColumns(e, schedule, block, subrange);

    const multiplyTile = (tile: LoopRange | undefined): void => {
      const rowCount = tile ? k.sub(tile.end, tile.start) : e.size(tripCount(rows));
      const eachRow = (body: (row: Expr) => void): void =>
        emitCount(e, rowCount, (row) => atRow(e, rows, k.add(tile?.start ?? zero, row), () => body(row)));

      eachRow((row) => {
        const spare = inPlace ? spareRows : k.add(spareRows, k.mul(row, e.size(spareRowBytes)));
        pointAtRow(e, schedule, pointersOf(row), spare);
      });
      const rowOperands = [rowPointers, rowCount, e.size(run)];
      const columnOperands = [panels, columnCount, e.size(depthSteps(schedule)), e.size(panelBytes)];
      const widening = narrow ? [block, e.size(tilePointerBytes)] : [];
      const operands = [...rowOperands, ...columnOperands, strip, stripRowBytes, ...widening];
      if (schedule.byteRows)
        e.call(multiplyBytesFunction, [...operands, e.size(spareRowBytes), schedule.byteRows.zero]);
      else e.call(multiplyGenerator(tileRows, inFamily, { pairs, doubles, encoding: narrow?.encoding }), operands);
      eachRow((row) => {
        const sums = e.bufferAt(
          DTYPE_OF[schedule.rowFactor.type],
          k.sub(k.add(strip, k.mul(row, stripRowBytes)), k.shl(firstColumn, Math.log2(bytes))),
        );
        emitEpilogue(e, kernel, k.load(sums, atomIndex(columns.variable)), columns, subrange);
      });
    };
    emitBlocks(e, tripCount(rows), blockRows, multiplyTile, ownRows);
  };
  emitShared(e, sharedLoops(schedule), (subranges) => {
    const [ownColumns, ownRows] = subranges.slice(batch.length);
    const blocks = (): void =>
      emitBlocks(e, columns.extent, blockColumns, (own) => multiplyBlock(own, ownRows), ownColumns);
    emitLoops(e, batch, blocks, subranges);
  });
  return workBytes;
}
