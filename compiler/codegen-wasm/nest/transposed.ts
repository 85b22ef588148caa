import { bytesPerElement } from "../../../runtime/arrays.ts";
import { range } from "../../ir/types.ts";
import type { Kernel } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, type LoadExpr } from "../../loops/expr.ts";
import { addIndex, atomIndex, scaleIndex } from "../../loops/index-math.ts";
import type { Loop } from "../../loops/loops.ts";
import { emitStore, emitStores } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { type Get, LANES, shuffleWords } from "../instructions.ts";
import { emitBlocks, emitLoop, emitLoops, emitUnrolled, type LoopRange, rangeOf, vectorSteps } from "../loops.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import type { NestSchedule } from "./schedule.ts";

// A map that writes along rows and reads down columns, a tile at a time. Each such operand is first transposed into the
// work space, so that the map and its operands all go through memory in order. Read in place, a column takes a cache
// line for each element, and at a stride of a power of two those lines evict each other before the next column can use
// them.

// 16 KB of floats, which stay in L1.
const TILE = { rows: 64, columns: 64 };

// The extra vector keeps the rows of a tile out of each other's cache sets.
const PITCH = TILE.columns + LANES;

/** The columns of the 4 × 4 matrix that has the rows `vectors`. */
function transposeVectors(e: WasmEmitter, [a, b, c, d]: readonly Get[]): Get[] {
  const shuffle = (x: Get, y: Get, lanes: readonly number[]): Get => {
    const local = e.local("v128");
    e.push(e.w.set(local, shuffleWords(e.w, x(), y(), lanes)));
    return () => e.w.get(local);
  };
  return [0, 2].flatMap((lane) => {
    const interleaved = [lane, lane + 4, lane + 1, lane + 5];
    const left = shuffle(a, b, interleaved);
    const right = shuffle(c, d, interleaved);
    return [shuffle(left, right, [0, 1, 4, 5]), shuffle(left, right, [2, 3, 6, 7])];
  });
}

/** A loop, and the part of it that one tile covers. */
interface TileAxis {
  readonly loop: Loop;
  readonly subrange: LoopRange | undefined;
}

/** Copies a tile of `source` to `address`. Returns the load that reads the copy. */
function copyTile(e: WasmEmitter, source: LoadExpr, address: Expr, rows: TileAxis, columns: TileAxis): Expr {
  const { k, w } = e;
  // A bool is copied as a word, like any narrow integer.
  const value = source.type === "bool" ? k.convert(source, "i32") : source;
  const dtype = DTYPE_OF[value.type];
  const bytes = bytesPerElement(dtype);
  const startOf = ({ loop, subrange }: TileAxis): Expr => rangeOf(e, loop, subrange).start;
  const buffer = e.bufferAt(dtype, k.sub(address, k.mul(k.add(k.mul(startOf(rows), PITCH), startOf(columns)), bytes)));
  const index = addIndex(scaleIndex(atomIndex(rows.loop.variable), PITCH), atomIndex(columns.loop.variable));
  const atColumn = <T>(column: Expr, body: () => T): T => e.withUnrolledCounter(columns.loop.variable, column, 0, body);

  const copy = (counters: readonly Expr[]): void => {
    if (!e.lanes) {
      for (const column of counters) atColumn(column, () => emitStore(e, { buffer, index, value }));
      return;
    }
    const loaded = counters.map((column) => atColumn(column, () => e.vector(value)));
    const corner = atColumn(counters[0], () => e.value(e.address(buffer, index, "first")));
    for (const part of range(0, e.parts)) {
      const vectors = loaded.map((emitted) => () => emitted.get(part));
      for (const [row, vector] of transposeVectors(e, vectors).entries())
        e.push(w.access("v128.store", corner.get(0), (part * LANES + row) * PITCH * bytes, vector()));
    }
  };
  const copyColumns = (counters: readonly Expr[]): void => {
    const steps = bytes === 4 && counters.length === LANES ? vectorSteps(1) : [1];
    emitLoop(e, rows.loop, steps, () => copy(counters), rows.subrange);
  };
  emitUnrolled(e, columns.loop, LANES, copyColumns, columns.subrange);
  const copied = k.load(buffer, index);
  return source.type === "bool" ? k.compare("ne", copied, 0) : copied;
}

/** Emits a map in tiles of its last two loops. Returns the bytes of work space that it needs. */
export function emitTransposed(e: WasmEmitter, { stores }: Kernel, schedule: NestSchedule, work: Expr): number {
  const { outer, outerSteps, transposed = [] } = schedule;
  const batch = outer.slice(0, -2);
  const [rowLoop, columnLoop] = outer.slice(-2);
  const tileBytes = TILE.rows * PITCH * 8;
  const emitTile = (rows: TileAxis, columns: TileAxis): void => {
    const copies = transposed.map((load, i) => copyTile(e, load, e.k.add(work, i * tileBytes), rows, columns));
    const emitRow = (): void => emitLoop(e, columnLoop, outerSteps, () => emitStores(e, stores), columns.subrange);
    e.withReplacements(new Map(transposed.map((load, i) => [load, copies[i]])), () =>
      emitLoop(e, rowLoop, [1], emitRow, rows.subrange),
    );
  };
  const parallel = [
    ...splitAnywhere(batch),
    { extent: rowLoop.extent, step: TILE.rows },
    { extent: columnLoop.extent, step: TILE.columns },
  ];
  emitParallel(e, parallel, (subranges) => {
    const forEachTileAlong = (loop: Loop, size: number, body: (axis: TileAxis) => void): void =>
      emitBlocks(e, loop.extent, size, (subrange) => body({ loop, subrange }), subranges[outer.indexOf(loop)]);
    const emitTiles = (): void =>
      forEachTileAlong(rowLoop, TILE.rows, (rows) =>
        forEachTileAlong(columnLoop, TILE.columns, (columns) => emitTile(rows, columns)),
      );
    emitLoops(e, batch, emitTiles, subranges);
  });
  return transposed.length * tileBytes;
}
