import { ALIGNMENT } from "../../../runtime/wasm/memory.ts";
import { addDims, type Dim, mulDims } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr } from "../../loops/expr.ts";
import { atomIndex } from "../../loops/index-math.ts";
import { tripCount } from "../../loops/loops.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { emitBlocks, emitLoops, type LoopRange, rowsIn } from "../loops.ts";
import { emitParallel } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import { multiplyBytesFunction } from "./byte-tiles.ts";
import { packColumns, pointAtRow, prepackedPanels } from "./packing.ts";
import { depthSteps, type ProductSchedule, parallelLoops, workPanelBytes } from "./schedule.ts";
import { multiplyGenerator } from "./tile-family.ts";
import { elementBytes, panelColumns, RUN_POINTER_BYTES, TILE } from "./tiles.ts";

/** What the parts of the loop nest share while one product is emitted. */
interface ProductContext {
  readonly e: WasmEmitter;
  readonly kernel: ProductKernel;
  readonly schedule: ProductSchedule;
  readonly buffers: ProductBuffers;
  /** The address of the prepacked column factor, if there is one. */
  readonly packed: Expr;
}

type ProductBuffers = ReturnType<typeof reserveBuffers>;

function reserveBuffers(space: WorkSpace, schedule: ProductSchedule) {
  const { rowDepth, blockColumns, blockRows, tileRows, narrow, inPlace, usesTileFamily } = schedule;
  const bytes = elementBytes(schedule);
  const runLength = inPlace ? tripCount(rowDepth.slice(-1)) : depthSteps(schedule);
  // An extra cache line in each row keeps many rows out of each other's cache sets.
  const stripRowBytes = bytes * blockColumns + (narrow || usesTileFamily ? ALIGNMENT : 0);
  const packedRowBytes = addDims(mulDims(runLength, bytes), ALIGNMENT);
  const tilePointerBytes = mulDims(inPlace ? tripCount(rowDepth.slice(0, -1)) : 1, RUN_POINTER_BYTES);
  return {
    runLength,
    stripRowBytes,
    packedRowBytes,
    tilePointerBytes,
    /** The pointers through which the tile functions find the rows of a block. */
    rowPointers: space.reserve(mulDims(tilePointerBytes, blockRows / tileRows)),
    /** The sums of a block of rows and a block of columns, which the epilogue reads. */
    strip: space.reserve(blockRows * stripRowBytes),
    /** The packed rows. If rows are read in place, this holds the row of zeros that stands for padding. */
    packedRows: space.reserve(mulDims(packedRowBytes, blockRows)),
    panels: space.reserve(mulDims(workPanelBytes(schedule), panelsInWorkSpace(schedule))),
  };
}

/**
 * Narrow panels are widened or interleaved in the work space. A factor that is not constant has a whole block packed
 * there.
 */
function panelsInWorkSpace(schedule: ProductSchedule): number {
  if (schedule.byteRows) return 2;
  if (schedule.narrow) return 1;
  return schedule.prepacked ? 0 : schedule.blockColumns / panelColumns(schedule);
}

/** The address of the first pointer of `row`, which is counted within its block. */
function pointersOfRow({ e, schedule, buffers }: ProductContext, row: Expr): Expr {
  const { k } = e;
  if (schedule.blockRows === schedule.tileRows) return k.add(buffers.rowPointers, k.shl(row, 2));
  const tile = k.mul(k.shr(row, Math.log2(TILE.rows)), e.size(buffers.tilePointerBytes));
  return k.add(k.add(buffers.rowPointers, tile), k.shl(k.and(row, TILE.rows - 1), 2));
}

/** A block of columns that has been packed. Without a `subrange`, it is all the columns. */
interface PackedColumns {
  readonly subrange: LoopRange | undefined;
  readonly first: Expr;
  readonly count: Expr;
  readonly panels: Expr;
}

/** Calls the tile function, which fills the strip with the sums of `rowCount` rows and `columns`. */
function callMultiply({ e, schedule, buffers }: ProductContext, rowCount: Expr, columns: PackedColumns): void {
  const { pairs, doubles, narrow, byteRows, tileRows, usesTileFamily } = schedule;
  const operands = [
    ...[buffers.rowPointers, rowCount, e.size(buffers.runLength)],
    ...[columns.panels, columns.count, e.size(depthSteps(schedule)), e.size(schedule.panelBytes)],
    ...[buffers.strip, buffers.stripRowBytes],
    ...(narrow ? [buffers.panels, e.size(buffers.tilePointerBytes)] : []),
  ];
  if (byteRows) e.call(multiplyBytesFunction, [...operands, e.size(buffers.packedRowBytes), byteRows.zero]);
  else e.call(multiplyGenerator(tileRows, usesTileFamily, { pairs, doubles, encoding: narrow?.encoding }), operands);
}

function emitRowBlock(context: ProductContext, columns: PackedColumns, block: LoopRange | undefined): void {
  const { e, kernel, schedule, buffers } = context;
  const { k } = e;
  const { rowCount, eachRow } = rowsIn(e, schedule.rows, block);
  eachRow((row) => {
    const { packedRows, packedRowBytes } = buffers;
    const target = schedule.inPlace ? packedRows : k.add(packedRows, k.mul(row, e.size(packedRowBytes)));
    pointAtRow(e, schedule, pointersOfRow(context, row), target);
  });
  callMultiply(context, rowCount, columns);
  eachRow((row) => {
    const stripRow = k.add(buffers.strip, k.mul(row, buffers.stripRowBytes));
    const columnZero = k.sub(stripRow, k.shl(columns.first, Math.log2(elementBytes(schedule))));
    const sums = e.bufferAt(DTYPE_OF[schedule.rowFactor.type], columnZero);
    emitEpilogue(e, kernel, k.load(sums, atomIndex(schedule.columns.variable)), schedule.columns, columns.subrange);
  });
}

function emitColumnBlock(
  context: ProductContext,
  subrange: LoopRange | undefined,
  ownRows: LoopRange | undefined,
): void {
  const { e, schedule, buffers, packed } = context;
  const { k } = e;
  const first = subrange?.start ?? k.constant("i32", 0);
  const count = subrange ? k.sub(subrange.end, subrange.start) : e.size(schedule.columns.extent);
  const skippedBytes = k.mul(k.shr(first, Math.log2(panelColumns(schedule))), e.size(schedule.panelBytes));
  const panels = schedule.prepacked ? k.add(prepackedPanels(e, schedule, packed), skippedBytes) : buffers.panels;
  if (!schedule.prepacked) packColumns(e, schedule, panels, subrange);
  const columns = { subrange, first, count, panels };
  emitBlocks(
    e,
    tripCount(schedule.rows),
    schedule.blockRows,
    (block) => emitRowBlock(context, columns, block),
    ownRows,
  );
}

/** Emits `kernel` as the loop nest that `index.ts` shows. Returns the bytes of work space that it needs. */
export function emitProduct(
  e: WasmEmitter,
  kernel: ProductKernel,
  schedule: ProductSchedule,
  work: Expr,
  packed: Expr,
): Dim {
  const { batch, columns, blockColumns, inPlace } = schedule;
  const space = new WorkSpace(e, work);
  const buffers = reserveBuffers(space, schedule);
  const context = { e, kernel, schedule, buffers, packed };
  const isPadded = inPlace !== undefined && inPlace.operands.length > 0;
  if (isPadded) e.push(e.w.zeroFill(e.scalar(buffers.packedRows), e.scalar(e.size(buffers.packedRowBytes))));
  emitParallel(e, parallelLoops(schedule), (subranges) => {
    const [ownColumns, ownRows] = subranges.slice(batch.length);
    const eachColumnBlock = (): void =>
      emitBlocks(e, columns.extent, blockColumns, (block) => emitColumnBlock(context, block, ownRows), ownColumns);
    emitLoops(e, batch, eachColumnBlock, subranges);
  });
  return space.bytes;
}
