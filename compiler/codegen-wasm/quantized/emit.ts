import type { Dim } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { atomIndex, subIndex } from "../../loops/index-math.ts";
import { tripCount } from "../../loops/loops.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import type { KernelBody } from "../family.ts";
import { emitBlocks, emitLoops, type LoopRange, rangeOf, rowsIn } from "../loops.ts";
import { packRow } from "../product/packing.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import { roundFunction } from "./activations.ts";
import { groupLayout, STRIP_COLUMNS, SUM_ROW_BYTES, TILE, UNPACKED_HEADER_BYTES } from "./format.ts";
import { multiplyFunction } from "./multiply.ts";
import { addRowFunction, refineFunction } from "./outliers.ts";
import { panelBytes, type QuantizedSchedule } from "./schedule.ts";

// The pieces that threads share are cut at multiples of this, which every step of an epilogue divides.
const COLUMN_STEP = 32;

/** What the parts of the loop nest share while one product is emitted. */
interface QuantizedContext {
  readonly e: WasmEmitter;
  readonly kernel: ProductKernel;
  readonly schedule: QuantizedSchedule;
  readonly buffers: ReturnType<typeof reserveBuffers>;
  readonly packed: Expr;
}

const groupsInRow = ({ blocks, groupsInBlock }: QuantizedSchedule): number => blocks * groupsInBlock;

/** The depth, rounded up to whole groups. */
const paddedDepth = (schedule: QuantizedSchedule): number => groupsInRow(schedule) * schedule.format.groupSize;

/** Whether rows with outliers get a second pass. A model that allows 8-bit activations does not need that precision. */
const refinesOutliers = ({ format }: QuantizedSchedule): boolean => format.activationBits === 16;

function reserveBuffers(space: WorkSpace, schedule: QuantizedSchedule) {
  const { format, blocks, blockRows } = schedule;
  const roundedBytes = blockRows * groupsInRow(schedule) * groupLayout(format).bytes;
  const refines = refinesOutliers(schedule);
  return {
    /** The end of the block of rows that this thread rounded last. It must come first: see `Piece.reusesWork`. */
    roundedEnd: space.reserve(4),
    floatRow: space.reserve(4 * paddedDepth(schedule)),
    roundedRows: space.reserve(roundedBytes),
    sums: space.reserve(blockRows * SUM_ROW_BYTES),
    unpackedPanel: space.reserve(blocks * UNPACKED_HEADER_BYTES + 2 * paddedDepth(schedule) * TILE.columns),
    outlierFlags: space.reserve(refines ? 4 * blockRows : 0),
    residualRows: space.reserve(refines ? roundedBytes : 0),
    residualSums: space.reserve(refines ? SUM_ROW_BYTES : 0),
  };
}

/** The address of the first group of `row` among the rounded rows at `start`. The rows of a tile are interleaved. */
function roundedRow({ e: { k }, schedule }: QuantizedContext, start: Expr, row: Expr): Expr {
  const firstGroup = k.add(k.mul(k.and(row, -TILE.rows), groupsInRow(schedule)), k.and(row, TILE.rows - 1));
  return k.add(start, k.mul(firstGroup, groupLayout(schedule.format).bytes));
}

const outlierFlag = ({ e: { k }, buffers }: QuantizedContext, row: Expr): Expr =>
  k.add(buffers.outlierFlags, k.shl(row, 2));

function roundRows(context: QuantizedContext, block: LoopRange): void {
  const { e, schedule, buffers } = context;
  const { rows, depth, rowFactor, weights, format } = schedule;
  const { floatRow } = buffers;
  const padding = paddedDepth(schedule) - weights.depth;
  if (padding > 0) e.push(e.w.zeroFill(e.scalar(e.k.add(floatRow, 4 * weights.depth)), e.w.i32(4 * padding)));
  rowsIn(e, rows, block).eachRow((row) => {
    packRow(e, { rowFactor, rowDepth: [depth], pairs: false }, floatRow);
    const operands = [floatRow, groupsInRow(schedule), roundedRow(context, buffers.roundedRows, row)];
    e.call((module) => roundFunction(module, format), operands);
    if (!refinesOutliers(schedule)) return;
    const residual = roundedRow(context, buffers.residualRows, row);
    e.call((module) => refineFunction(module, format), [...operands, residual, outlierFlag(context, row)]);
  });
}

/** A thread may take many pieces that have the same rows. It rounds them only for the first. */
function roundRowsOnce(context: QuantizedContext, block: LoopRange): void {
  const { e, buffers } = context;
  const { w } = e;
  if (!e.piece) return roundRows(context, block);
  e.piece.reusesWork = true;
  const isNewBlock = w.op("i32.ne", w.access("i32.load", e.scalar(buffers.roundedEnd), 0), e.scalar(block.end));
  const remember = w.access("i32.store", e.scalar(buffers.roundedEnd), 0, e.scalar(block.end));
  e.push(w.if(isNewBlock, [...e.nested(() => roundRows(context, block)), remember]));
}

/** Multiplies the rounded rows of `block` by the columns of `strip`, and runs the epilogue. */
function multiplyStrip(context: QuantizedContext, block: LoopRange, strip: LoopRange | undefined): void {
  const { e, kernel, schedule, buffers, packed } = context;
  const { w, k } = e;
  const { rows, columns, weights, format, blocks, groupsInBlock } = schedule;
  const start = strip?.start ?? k.constant("i32", 0);
  const columnCount = strip ? k.sub(strip.end, start) : e.size(columns.extent);
  const firstColumn = k.add(e.position(subIndex(weights.column, atomIndex(columns.variable)), "first"), start);
  const panel = k.add(packed, k.mul(k.shr(firstColumn, Math.log2(TILE.columns)), panelBytes(schedule)));
  const columnOperands = [panel, columnCount, panelBytes(schedule), blocks, groupsInBlock];
  const multiply = (first: Expr, count: Expr | number, result: Expr): void =>
    e.call(
      (module) => multiplyFunction(module, format),
      [first, count, ...columnOperands, result, buffers.unpackedPanel],
    );

  const { rowCount, eachRow } = rowsIn(e, rows, block);
  multiply(buffers.roundedRows, rowCount, buffers.sums);
  eachRow((row) => {
    const rowSums = k.add(buffers.sums, k.mul(row, SUM_ROW_BYTES));
    if (refinesOutliers(schedule)) {
      const hasOutlier = w.access("i32.load", e.scalar(outlierFlag(context, row)), 0);
      const addResidual = e.nested(() => {
        multiply(roundedRow(context, buffers.residualRows, row), 1, buffers.residualSums);
        e.call(addRowFunction, [buffers.residualSums, rowSums, columnCount]);
      });
      e.push(w.if(hasOutlier, addResidual));
    }
    const sums = e.bufferAt("float32", k.sub(rowSums, k.shl(start, 2)));
    emitEpilogue(e, kernel, k.load(sums, atomIndex(columns.variable)), columns, strip);
  });
}

/** Emits `kernel` as the loop nest that `index.ts` shows. Returns the bytes of work space that it needs. */
export function emitQuantized(
  kernel: ProductKernel,
  schedule: QuantizedSchedule,
  { e, work, packed }: KernelBody,
): Dim {
  const { batch, columns, blockRows } = schedule;
  const space = new WorkSpace(e, work);
  const context = { e, kernel, schedule, buffers: reserveBuffers(space, schedule), packed };
  const rowCount = tripCount(schedule.rows);
  const parallel = [
    { extent: rowCount, step: blockRows },
    ...splitAnywhere(batch),
    { extent: columns.extent, step: COLUMN_STEP },
  ];
  emitParallel(e, parallel, ([ownRows, ...subranges]) => {
    const ownColumns = subranges[batch.length];
    const multiplyBlock = (block = rangeOf(e, { extent: rowCount })): void => {
      roundRowsOnce(context, block);
      const eachStrip = (): void =>
        emitBlocks(e, columns.extent, STRIP_COLUMNS, (strip) => multiplyStrip(context, block, strip), ownColumns);
      emitLoops(e, batch, eachStrip, subranges);
    };
    emitBlocks(e, rowCount, blockRows, multiplyBlock, ownRows);
  });
  return space.bytes;
}
