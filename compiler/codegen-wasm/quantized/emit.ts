import { roundUp } from "../../../runtime/wasm/memory.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { atomIndex, subIndex } from "../../loops/index-math.ts";
import { tripCount } from "../../loops/loops.ts";
import { emitEpilogue } from "../epilogue.ts";
import type { KernelBody } from "../family.ts";
import { emitBlocks, emitCount, emitLoops, type LoopRange } from "../loops.ts";
import { atRow, packRow } from "../product/emit.ts";
import { anywhere, emitShared } from "../sharing.ts";
import { roundFunction } from "./activations.ts";
import { groupLayout, STRIP_COLUMNS, SUM_ROW_BYTES, TILE, UNPACKED_HEADER_BYTES } from "./format.ts";
import { multiplyFunction } from "./multiply.ts";
import { addRowFunction, refineFunction } from "./outliers.ts";
import { panelBytes, type QuantizedSchedule } from "./schedule.ts";

// The pieces that threads share are cut at multiples of this, which every step of an epilogue divides.
const COLUMN_STEP = 32;

/** For each block of rows: round it, and for each strip of columns, multiply and run the epilogue. Returns the bytes of work space. */
export function emitQuantized(kernel: ProductKernel, schedule: QuantizedSchedule, body: KernelBody): number {
  const { e, work, packed } = body;
  const { w, k } = e;
  const { batch, rows, columns, depth, rowFactor, weights, format, blocks, groupsInBlock, blockRows } = schedule;
  const groups = blocks * groupsInBlock;
  const groupBytes = groupLayout(format).bytes;
  const paddedDepth = groups * format.groupSize;
  let workBytes = 0;
  const reserve = (bytes: number): Expr => {
    const address = k.add(work, workBytes);
    workBytes += roundUp(bytes);
    return address;
  };
  // Where the block of rows ends that this thread rounded last.
  const roundedEnd = reserve(4);
  const floatRow = reserve(4 * paddedDepth);
  const roundedRows = reserve(blockRows * groups * groupBytes);
  const sums = reserve(blockRows * SUM_ROW_BYTES);
  const unpacked = reserve(blocks * UNPACKED_HEADER_BYTES + 2 * paddedDepth * TILE.columns);
  // A model that allows 8-bit activations does not need the precision.
  const refines = format.activationBits === 16;
  const outlierFlags = reserve(refines ? 4 * blockRows : 0);
  const residualRows = reserve(refines ? blockRows * groups * groupBytes : 0);
  const residualSums = reserve(refines ? SUM_ROW_BYTES : 0);
  const zero = k.constant("i32", 0);

  const eachRow = ({ start, end }: LoopRange, visit: (row: Expr) => void): void =>
    emitCount(e, k.sub(end, start), (row) => atRow(e, rows, k.add(start, row), () => visit(row)));

  const rowIn = (rounded: Expr, row: Expr): Expr => {
    const firstGroup = k.add(k.mul(k.and(row, -TILE.rows), groups), k.and(row, TILE.rows - 1));
    return k.add(rounded, k.mul(firstGroup, groupBytes));
  };
  const flagOf = (row: Expr): Expr => k.add(outlierFlags, k.shl(row, 2));

  const roundRows = (block: LoopRange): void => {
    const padding = paddedDepth - weights.depth;
    if (padding > 0) e.push(w.zeroFill(e.scalar(k.add(floatRow, 4 * weights.depth)), w.i32(4 * padding)));
    eachRow(block, (row) => {
      packRow(e, { rowFactor, rowDepth: [depth], pairs: false }, floatRow);
      const operands = [floatRow, groups, rowIn(roundedRows, row)];
      e.call((module) => roundFunction(module, format), operands);
      if (refines)
        e.call((module) => refineFunction(module, format), [...operands, rowIn(residualRows, row), flagOf(row)]);
    });
  };

  /** A thread takes many pieces of the same rows, and rounds them only for the first. */
  const roundRowsOnce = (block: LoopRange): void => {
    if (!e.piece) return roundRows(block);
    e.piece.reusesWork = true;
    const differs = w.op("i32.ne", w.access("i32.load", e.scalar(roundedEnd), 0), e.scalar(block.end));
    const note = w.access("i32.store", e.scalar(roundedEnd), 0, e.scalar(block.end));
    e.push(w.if(differs, [...e.nested(() => roundRows(block)), note]));
  };

  const multiplyStrip = (block: LoopRange, strip: LoopRange | undefined): void => {
    const start = strip?.start ?? zero;
    const columnCount = strip ? k.sub(strip.end, start) : e.size(columns.extent);
    const firstColumn = k.add(e.position(subIndex(weights.column, atomIndex(columns.variable)), "first"), start);
    const panel = k.add(packed, k.mul(k.shr(firstColumn, Math.log2(TILE.columns)), panelBytes(schedule)));
    const columnOperands = [panel, columnCount, panelBytes(schedule), blocks, groupsInBlock];
    const multiply = (first: Expr, rowCount: Expr | number, result: Expr): void =>
      e.call((module) => multiplyFunction(module, format), [first, rowCount, ...columnOperands, result, unpacked]);
    multiply(roundedRows, k.sub(block.end, block.start), sums);
    eachRow(block, (row) => {
      const rowSums = k.add(sums, k.mul(row, SUM_ROW_BYTES));
      const addResidual = (): void => {
        multiply(rowIn(residualRows, row), 1, residualSums);
        e.call(addRowFunction, [residualSums, rowSums, columnCount]);
      };
      if (refines) e.push(w.if(w.access("i32.load", e.scalar(flagOf(row)), 0), e.nested(addResidual)));
      const own = e.bufferAt("float32", k.sub(rowSums, k.shl(start, 2)));
      emitEpilogue(e, kernel, k.load(own, atomIndex(columns.variable)), columns, strip);
    });
  };

  const shared = [
    { extent: tripCount(rows), step: blockRows },
    ...anywhere(batch),
    { extent: columns.extent, step: COLUMN_STEP },
  ];
  emitShared(e, shared, ([ownRows, ...subranges]) => {
    const multiplyBlock = (block: LoopRange = { start: zero, end: e.size(tripCount(rows)) }): void => {
      roundRowsOnce(block);
      const strips = (): void =>
        emitBlocks(e, columns.extent, STRIP_COLUMNS, (strip) => multiplyStrip(block, strip), subranges[batch.length]);
      emitLoops(e, batch, strips, subranges);
    };
    emitBlocks(e, tripCount(rows), blockRows, multiplyBlock, ownRows);
  });
  return workBytes;
}
