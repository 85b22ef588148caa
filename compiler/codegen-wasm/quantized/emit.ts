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
import { groupLayout, TILE } from "./format.ts";
import { panelBytes, type QuantizedSchedule } from "./schedule.ts";
import { multiplyFunction } from "./tiles.ts";

// Each piece of a shared kernel rounds the rows for itself, so it should have this many columns to use them on.
const SHARED_COLUMNS = 64;

/** For each strip of columns and each tile of rows: round the rows, multiply, run the epilogue. Returns the bytes of work space. */
export function emitQuantized(kernel: ProductKernel, schedule: QuantizedSchedule, body: KernelBody): number {
  const { e, work, packed } = body;
  const { w, k } = e;
  const { batch, rows, columns, depth, rowFactor, weights, format, blocks, groupsInBlock, stripColumns } = schedule;
  const groups = blocks * groupsInBlock;
  const groupBytes = groupLayout(format).bytes;
  const paddedDepth = groups * format.groupSize;
  const sumRowBytes = 4 * stripColumns;
  let workBytes = 0;
  const reserve = (bytes: number): Expr => {
    const address = k.add(work, workBytes);
    workBytes += roundUp(bytes);
    return address;
  };
  const floatRow = reserve(4 * paddedDepth);
  const roundedRows = reserve(TILE.rows * groups * groupBytes);
  const sums = reserve(TILE.rows * sumRowBytes);
  const zero = k.constant("i32", 0);

  const multiplyTile = (strip: LoopRange | undefined, tile: LoopRange | undefined): void => {
    const start = strip?.start ?? zero;
    const columnCount = strip ? k.sub(strip.end, start) : e.size(columns.extent);
    const rowCount = tile ? k.sub(tile.end, tile.start) : e.size(tripCount(rows));
    const eachRow = (visit: (row: Expr) => void): void =>
      emitCount(e, rowCount, (row) => atRow(e, rows, k.add(tile?.start ?? zero, row), () => visit(row)));

    eachRow((row) => {
      packRow(e, { rowFactor, rowDepth: [depth], pairs: false }, floatRow);
      e.call(roundFunction(w, format), [floatRow, groups, k.add(roundedRows, k.mul(row, groupBytes))]);
    });
    const firstColumn = k.add(e.position(subIndex(weights.column, atomIndex(columns.variable)), "first"), start);
    const panel = k.add(packed, k.mul(k.shr(firstColumn, Math.log2(TILE.columns)), panelBytes(schedule)));
    const columnOperands = [panel, columnCount, panelBytes(schedule), blocks, groupsInBlock];
    e.call(multiplyFunction(w, format), [roundedRows, rowCount, ...columnOperands, sums, sumRowBytes]);
    eachRow((row) => {
      const own = e.bufferAt("float32", k.sub(k.add(sums, k.mul(row, sumRowBytes)), k.shl(start, 2)));
      emitEpilogue(e, kernel, k.load(own, atomIndex(columns.variable)), columns, strip);
    });
  };

  const padding = paddedDepth - weights.depth;
  if (padding > 0) e.push(w.zeroFill(e.scalar(k.add(floatRow, 4 * weights.depth)), w.i32(4 * padding)));
  const shared = [
    ...anywhere(batch),
    { extent: columns.extent, step: SHARED_COLUMNS },
    { extent: tripCount(rows), step: TILE.rows },
  ];
  emitShared(e, shared, (subranges) => {
    const [ownColumns, ownRows] = subranges.slice(batch.length);
    const multiplyStrip = (strip: LoopRange | undefined): void =>
      emitBlocks(e, tripCount(rows), TILE.rows, (tile) => multiplyTile(strip, tile), ownRows);
    emitLoops(e, batch, () => emitBlocks(e, columns.extent, stripColumns, multiplyStrip, ownColumns), subranges);
  });
  return workBytes;
}
