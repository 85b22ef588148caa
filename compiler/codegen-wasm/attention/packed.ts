import { ceilDivDims, type Dim, mulDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Variable } from "../../loops/index-math.ts";
import { asLoop, type Loop, tripCount } from "../../loops/loops.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitBlocks, emitLoops, type LoopRange, rowsIn } from "../loops.ts";
import { packColumns } from "../product/packing.ts";
import { multiplyGenerator } from "../product/tile-family.ts";
import { RUN_POINTER_BYTES, TILE } from "../product/tiles.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import { copyQuery, emitSoftmax, type Rows, type RowTile, reserveTile, storeResult } from "./rows.ts";
import { type AttentionSchedule, fitsLanes } from "./schedule.ts";
import { greatestMagnitude, maySkipKeys, neededKeys } from "./skipping.ts";

// Attention for many queries. The keys and values of a head are packed into panels, and both products run in the
// tiles of `product`, 4 or 5 rows at a time. Each row of scores is computed whole, so there is no running maximum to
// correct. A tile's rows stay in L1 up to about 2,000 keys.

// A thread packs a head again for each piece that it takes. With this many tiles in a piece, that is a small part of
// the work.
const MIN_SHARED_TILES = 32;

/** A matrix that is the second factor of a product. */
interface Panels {
  readonly start: Expr;
  /** The bytes of one panel, and of all. */
  readonly panelBytes: Expr;
  readonly bytes: Expr;
  pack(): void;
}

function reservePanels(e: WasmEmitter, space: WorkSpace, element: Expr, depth: Variable, column: Variable): Panels {
  const panelBytes = mulDims(depth.extent, 4 * TILE.columns);
  const bytes = mulDims(panelBytes, ceilDivDims(column.extent, TILE.columns));
  const start = space.reserve(bytes);
  const matrix = { columns: asLoop(column), depth: [asLoop(depth)], columnFactor: element, panelBytes, pairs: false };
  const pack = (): void => packColumns(e, matrix, start, undefined, fitsLanes(element, column));
  return { start, panelBytes: e.size(panelBytes), bytes: e.bytes(bytes), pack };
}

/**
 * A factor such that `|query · key| <= max |query| * factor` for every key. It is NaN if any of the values is not
 * finite.
 */
function productGain(e: WasmEmitter, { axes }: AttentionKernel, keys: Panels, values: Panels): Expr {
  const { k } = e;
  // The factor of 2 more than covers rounding.
  const gain = k.mul(greatestMagnitude(e, keys.start, keys.bytes), 2 * (axes.depth.extent as number));
  return k.select(k.isFinite(greatestMagnitude(e, values.start, values.bytes)), gain, Number.NaN);
}

/** The work space of a kernel. */
interface PackedBuffers extends RowTile {
  /** The pointers through which a tile function finds its rows. */
  readonly rowPointers: Expr;
  readonly keys: Panels;
  readonly values: Panels;
}

/**
 * The loops over the rows of one key head. The heads of a group count fastest, so the rows of a tile have nearly the
 * same mask.
 */
const rowLoops = ({ axes }: AttentionKernel): Loop[] => [asLoop(axes.query), asLoop(axes.member)];

/** Points the tile function at `rows`, starting `offset` bytes into each. */
function pointAtRows(e: WasmEmitter, pointers: Expr, rows: Rows, offset: Expr): void {
  for (const row of range(0, rows.count))
    e.push(e.w.access("i32.store", e.scalar(pointers), 4 * row, e.scalar(e.k.add(rows.at(row), offset))));
}

/** Computes the rows in `tile`. If there is a `gain`, from `productGain`, hidden keys are skipped. */
function attendTile(
  e: WasmEmitter,
  kernel: AttentionKernel,
  schedule: AttentionSchedule,
  { rowPointers, queries, scores, sums, keys, values }: PackedBuffers,
  tile: LoopRange | undefined,
  gain: Expr | undefined,
): void {
  const { k } = e;
  const { axes } = kernel;
  const zero = k.constant("i32", 0);
  const multiply = multiplyGenerator(schedule.rows, schedule.usesTileFamily ?? false);
  const { rowCount, eachRow } = rowsIn(e, rowLoops(kernel), tile);
  eachRow((row) => copyQuery(e, kernel, queries.at(row)));

  const bound = gain && k.mul(greatestMagnitude(e, queries.start, k.mul(queries.stride, rowCount)), gain);
  const needed = bound && neededKeys(e, kernel, bound, eachRow);
  const firstKey = needed?.start ?? zero;
  const keyCount = k.sub(needed?.end ?? e.size(axes.key.extent), firstKey);
  const skippedBytes = k.shl(firstKey, 2);

  const depth = e.size(axes.depth.extent);
  const keyPanels = k.add(keys.start, k.mul(skippedBytes, depth));
  const scoreRows = [k.add(scores.start, skippedBytes), scores.stride];
  pointAtRows(e, rowPointers, queries, zero);
  e.call(multiply, [rowPointers, rowCount, depth, keyPanels, keyCount, depth, keys.panelBytes, ...scoreRows]);

  eachRow((row) => emitSoftmax(e, kernel, scores.at(row), needed));

  const valuePanels = k.add(values.start, k.mul(skippedBytes, TILE.columns));
  const valueOperands = [valuePanels, e.size(axes.column.extent), keyCount, values.panelBytes];
  pointAtRows(e, rowPointers, scores, skippedBytes);
  e.call(multiply, [rowPointers, rowCount, keyCount, ...valueOperands, sums.start, sums.stride]);
  eachRow((row) => storeResult(e, kernel, sums.at(row)));
}

/**
 * Emits `kernel` over packed keys and values, a tile of rows at a time. Returns the bytes of work space that it needs.
 */
export function emitPacked(e: WasmEmitter, kernel: AttentionKernel, schedule: AttentionSchedule, work: Expr): Dim {
  const { w, k } = e;
  const { axes, formulas } = kernel;
  const space = new WorkSpace(e, work);
  const buffers: PackedBuffers = {
    rowPointers: space.reserve(RUN_POINTER_BYTES),
    ...reserveTile(e, space, kernel, schedule.rows),
    keys: reservePanels(e, space, formulas.key, axes.depth, axes.key),
    values: reservePanels(e, space, formulas.value, axes.key, axes.column),
  };
  const { queries, keys, values } = buffers;
  const heads = [asLoop(axes.batch), asLoop(axes.keyHead)];
  const rowCount = tripCount(rowLoops(kernel));

  const skips = maySkipKeys(kernel);
  // The padding after each query counts towards the bound, so it must not hold what an earlier kernel left there.
  if (skips) e.push(w.zeroFill(e.scalar(queries.start), e.scalar(k.mul(queries.stride, schedule.rows))));
  const parallel = [...splitAnywhere(heads), { extent: rowCount, step: MIN_SHARED_TILES * schedule.rows }];
  emitParallel(e, parallel, (subranges) => {
    const attendHead = (): void => {
      keys.pack();
      values.pack();
      const gain = skips ? productGain(e, kernel, keys, values) : undefined;
      const ownRows = subranges[heads.length];
      emitBlocks(e, rowCount, schedule.rows, (tile) => attendTile(e, kernel, schedule, buffers, tile, gain), ownRows);
    };
    emitLoops(e, heads, attendHead, subranges);
  });
  return space.bytes;
}
