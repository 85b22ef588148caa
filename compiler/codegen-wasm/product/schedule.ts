import { bytesPerElement } from "../../../runtime/arrays.ts";
import { ALIGNMENT } from "../../../runtime/wasm/memory.ts";
import { addDims, ceilDivDims, type Dim, estimateDim, mulDims, provablyAtMost } from "../../ir/dim.ts";
import { memoized } from "../../ir/maps.ts";
import { indicesOf, type ProductKernel, type Program } from "../../kernels/kernel.ts";
import { describeShape, shapeOfProduct } from "../../kernels/product-shape.ts";
import type { SizeEstimate, Threshold } from "../../kernels/scheduling.ts";
import { type Expr, type LoadExpr, loadsOf, reachable } from "../../loops/expr.ts";
import { strideOf } from "../../loops/index-math.ts";
import { type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import { TERM_COST } from "../family.ts";
import { isWideAlong } from "../nest/schedule.ts";
import { type ParallelLoop, splitAnywhere } from "../threads.ts";
import { type ByteFactor, byteFactorOf } from "./byte-rows.ts";
import { type NarrowFactor, narrowFactorOf } from "./narrow-factor.ts";
import { NARROW } from "./narrow-format.ts";
import { takesTileFamily } from "./tile-family.ts";
import { elementBytes, FAMILY_ROWS, floatTileRows, PANEL_STEP_BYTES, panelColumns, TILE } from "./tiles.ts";

/**
 * A `ProductShape` in tiles. Only the contiguous loop is its `columns`; any other of the column factor counts as
 * `batch`.
 */
export interface ProductSchedule {
  readonly batch: readonly Loop[];
  readonly rows: readonly Loop[];
  readonly columns: Loop;
  /**
   * The reduced loops, merged as far as the column factor allows. `rowDepth` is the same loops, merged for the row
   * factor.
   */
  readonly depth: readonly Loop[];
  readonly rowDepth: readonly Loop[];
  /** Set when the factors are integers, packed as pairs of int16. */
  readonly pairs?: boolean;
  /** Set when the factors are float64. */
  readonly doubles?: boolean;
  readonly rowFactor: Expr;
  readonly columnFactor: Expr;
  /** Set if the rows are read in place, in runs along the last `rowDepth` loop. A run whose guard fails is zeros. */
  readonly inPlace?: LoadExpr;
  /** How many columns are packed, and multiplied by every row, before the next. */
  readonly blockColumns: number;
  /** Whether the host picks the shape of the tiles, from `tile-family.ts`. */
  readonly usesTileFamily: boolean;
  /** The rows of a whole tile, or those that the family takes at once. */
  readonly tileRows: number;
  /** How many rows are multiplied at a time: one tile, or as many as share the decoding of a narrow panel. */
  readonly blockRows: number;
  /** The distance in bytes between panels. */
  readonly panelBytes: Dim;
  /**
   * Set when the column factor is a constant, packed once: the batch loops that it varies with, and its packed size.
   */
  readonly prepacked?: { readonly batch: readonly Loop[]; readonly bytes: number };
  /** Set when those panels stay encoded. */
  readonly narrow?: NarrowFactor;
  /** Set when those panels are bytes, and the rows are packed as bytes too. */
  readonly byteRows?: ByteFactor;
}

// A block of packed columns is about the size of a small L2 cache. It is read as one stream, which the processor
// prefetches. A narrower block would cost more passes over the rows.
const BLOCK_BYTES = 512 * 1024;
const BLOCK_COLUMNS = { min: 32, max: 512 };

// The rows that share a narrow panel stay in L2, beside their results.
const NARROW_ROWS = { bytes: 256 * 1024, min: 16, max: 64 };

// Below this many multiplications, or this depth, plain loops finish before tiles have paid for their calls.
const MIN_WORK = 4096;
const MIN_DEPTH = 4;

// A shallower product spends much of its time on its results, which must then be few enough to stay in L1.
const MIN_DEPTH_FOR_MANY_ROWS = 64;

// With shorter runs, a tile spends too long loading pointers, so the row is packed instead.
const MIN_RUN = 16;

/** How many steps a tile takes along the depth, each over one float or one pair of a row. */
export const depthSteps = ({ depth, pairs }: Pick<ProductSchedule, "depth" | "pairs">): Dim =>
  pairs ? ceilDivDims(tripCount(depth), 2) : tripCount(depth);

// The extra cache line keeps the panels, which packing writes side by side, out of each other's cache sets.
export const workPanelBytes = (schedule: Pick<ProductSchedule, "depth" | "pairs">): Dim =>
  addDims(mulDims(depthSteps(schedule), PANEL_STEP_BYTES), ALIGNMENT);

/** The bytes of all the panels of one batch entry. */
export const packedBytes = (schedule: Pick<ProductSchedule, "columns" | "panelBytes" | "doubles">): Dim =>
  mulDims(ceilDivDims(schedule.columns.extent, panelColumns(schedule)), schedule.panelBytes);

/**
 * Whether `factor` reads only constants, and packing its `count` elements would not take more elements than they
 * have.
 */
export function isConstant(factor: Expr, count: Dim, locations: Program["locations"]): boolean {
  const loads = loadsOf(factor);
  const sizes = indicesOf(reachable([factor])).flatMap(({ terms, offset }) => [
    offset,
    ...terms.flatMap(({ atom, scale }) => [scale, atom.kind === "quotient" ? atom.divisor : 0]),
  ]);
  if (![count, ...sizes].every((size) => typeof size === "number")) return false;
  if (!loads.every(({ buffer }) => locations.get(buffer)?.kind === "constant")) return false;
  return (count as number) <= loads.reduce((sum, { buffer }) => sum + (buffer.size as number), 0);
}

/** Whether `factor` is decoded from a narrower form. Packed once, it would take the memory that the encoding saves. */
const isEncoded = (factor: Expr): boolean => loadsOf(factor).some(({ buffer }) => bytesPerElement(buffer.dtype) < 4);

// A model with at most this many encoded weights has them decoded at load time. They then take 16 MB and stay in the
// cache, where decoding at each call would be most of a product's time.
const FEW_ENCODED = 2 ** 22;

export const hasFewEncoded = memoized((locations: Program["locations"]): boolean => {
  const constants = new Set(
    [...locations.values()].flatMap((location) => (location.kind === "constant" ? [location.data] : [])),
  );
  return [...constants].reduce((sum, data) => sum + (data.BYTES_PER_ELEMENT < 4 ? data.length : 0), 0) <= FEW_ENCODED;
});

/**
 * The load behind `factor`, if it can be read in place: as contiguous runs, each of which is either all padding or
 * has none.
 */
export function inPlaceLoad(factor: Expr, depth: readonly Loop[]): LoadExpr | undefined {
  const { variable, extent } = depth[depth.length - 1];
  const [condition, inside, outside] = factor.operands;
  const zeroPadded = factor.op === "select" && outside.op === "constant" && Object.is(outside.value, 0);
  const load = zeroPadded ? inside : factor;
  if (load.op !== "load" || load.operands[0] !== (zeroPadded ? condition : undefined)) return undefined;
  if (strideOf(load.index, variable) !== 1 || load.operands[0]?.variables.has(variable)) return undefined;
  return depth.length === 1 || estimateDim(extent) >= MIN_RUN ? load : undefined;
}

function rowsSharingDecoding(rows: Dim, steps: number): number {
  const fitting = Math.min(Math.max(NARROW_ROWS.bytes / (4 * steps), NARROW_ROWS.min), NARROW_ROWS.max);
  return Math.ceil(Math.min(fitting, typeof rows === "number" ? rows : Infinity) / TILE.rows) * TILE.rows;
}

/**
 * Whether `rows` is 4, 8 or 12. Taller tiles would leave a remainder, which is multiplied a row at a time and costs
 * more than they gain.
 */
const isFewWholeTiles = (rows: Dim): boolean =>
  typeof rows === "number" && rows % TILE.rows === 0 && rows <= 3 * TILE.rows;

/** The fields of a schedule that say how the column factor is stored. */
type ColumnStorage = Pick<ProductSchedule, "panelBytes" | "prepacked" | "narrow" | "byteRows">;

type ProductLoops = Pick<
  ProductSchedule,
  "batch" | "columns" | "depth" | "rowFactor" | "columnFactor" | "pairs" | "doubles"
>;

/** Decides whether the column factor is packed once or at each call, and whether its panels stay encoded. */
function columnStorage({ builder }: ProductKernel, { locations }: Program, product: ProductLoops): ColumnStorage {
  const { batch, columns, depth, rowFactor, columnFactor, pairs, doubles } = product;
  const varying = batch.filter(({ variable }) => columnFactor.variables.has(variable));
  const constant = isConstant(columnFactor, tripCount([...varying, columns, ...depth]), locations);
  const byteRows = pairs ? byteFactorOf(builder, rowFactor) : undefined;
  // Rows of bytes keep the panels narrow even in a small model, because only narrow panels can use the relaxed dot
  // product. The number of rows must not matter here: a weight has one layout for all shapes.
  const staysEncoded = isEncoded(columnFactor) && (byteRows !== undefined || !hasFewEncoded(locations));
  const narrow = constant && staysEncoded && !doubles ? narrowFactorOf(builder, columnFactor, depth) : undefined;
  const packedOnce = constant && (pairs || !staysEncoded || narrow !== undefined);
  if (!packedOnce) return { panelBytes: workPanelBytes(product) };

  const steps = depthSteps(product);
  const panelBytes = narrow
    ? addDims(mulDims(steps, NARROW.stepBytes), NARROW.headerBytes)
    : mulDims(steps, PANEL_STEP_BYTES);
  const bytes = mulDims(tripCount(varying), packedBytes({ columns, panelBytes, doubles })) as number;
  return { panelBytes, prepacked: { batch: varying, bytes }, narrow, byteRows: narrow && byteRows };
}

function columnsPerBlock({ columns, depth, pairs, doubles }: ProductLoops, { narrow }: ColumnStorage): number {
  const width = panelColumns({ doubles });
  const columnBytes = (pairs ? 2 : elementBytes({ doubles })) * estimateDim(tripCount(depth));
  const fitting = Math.floor(BLOCK_BYTES / columnBytes / BLOCK_COLUMNS.min) * BLOCK_COLUMNS.min;
  const needed = typeof columns.extent === "number" ? Math.ceil(columns.extent / width) * width : Infinity;
  // A panel of bytes is fetched once for many rows, so it need not stay in the cache. The rows are packed again for
  // each block, so wide blocks are better.
  const preferred = pairs && narrow ? BLOCK_COLUMNS.max : Math.max(fitting, BLOCK_COLUMNS.min);
  return Math.min(preferred, BLOCK_COLUMNS.max, needed);
}

/**
 * The tiled schedule of `kernel`, if it multiplies floats or integers that fit int16, and its result has contiguous
 * columns.
 */
export function productCandidates(kernel: ProductKernel, program: Program): ProductSchedule[] {
  const pairs = kernel.factorsFitInt16;
  const doubles = kernel.result.type === "f64";
  if (!(pairs || doubles || kernel.result.type === "f32")) return [];
  if (!doubles && [...kernel.outer, ...kernel.inner].some((variable) => isWideAlong(kernel, variable))) return [];
  const shape = shapeOfProduct(kernel);
  const { outer, rows, rowFactor, columnFactor, depth: inner } = shape;
  const columns = outer.at(-1);
  if (!columns || !shape.columns.includes(columns)) return [];
  if (inner.length === 0 || [...outer, ...inner].some(({ extent }) => extent === 0)) return [];

  const batch = outer.filter((loop) => loop !== columns && !rows.includes(loop));
  const rowDepth = mergeLoops(inner, indicesOf(reachable([rowFactor])));
  const depth = mergeLoops(inner, indicesOf(reachable([columnFactor])));
  const product = { batch, rows, columns, depth, rowDepth, rowFactor, columnFactor, pairs, doubles };
  const storage = columnStorage(kernel, program, product);

  const { narrow } = storage;
  const rowCount = tripCount(rows);
  const usesTileFamily = !narrow && takesTileFamily(program, rowCount);
  const isDeep = estimateDim(tripCount(depth)) >= MIN_DEPTH_FOR_MANY_ROWS;
  const fixedRows = pairs || narrow || isFewWholeTiles(rowCount) ? TILE.rows : floatTileRows(program.target);
  const tileRows = usesTileFamily && isDeep ? FAMILY_ROWS : fixedRows;
  return [
    {
      ...product,
      ...storage,
      inPlace: pairs ? undefined : inPlaceLoad(rowFactor, rowDepth),
      blockColumns: columnsPerBlock(product, storage),
      usesTileFamily,
      tileRows,
      blockRows: narrow ? rowsSharingDecoding(rowCount, depthSteps(product) as number) : tileRows,
    },
  ];
}

export function productCost({ batch, rows, columns, depth }: ProductSchedule, sizeOf: SizeEstimate): number {
  const terms = sizeOf(tripCount([...rows, columns, ...depth]));
  if (terms < MIN_WORK || sizeOf(tripCount(depth)) < MIN_DEPTH) return Infinity;
  return sizeOf(tripCount(batch)) * terms * TERM_COST;
}

/**
 * With fewer rows than a tile, packing the columns at each call costs more than multiplying by them. But plain loops
 * walk down contiguous columns once for each row, so where those may not fit the cache, two rows already repay the
 * packing.
 */
export function productThreshold(schedule: ProductSchedule): Threshold | undefined {
  const { rows, columns, depth, columnFactor, prepacked, doubles } = schedule;
  if (prepacked) return undefined;
  // Plain loops would decode the columns again for each row.
  if (isEncoded(columnFactor)) return { size: tripCount(rows), least: 2 };
  const contiguous = columnFactor.op === "load" && strideOf(columnFactor.index, columns.variable) === 1;
  const fitsCache = provablyAtMost(mulDims(tripCount([columns, ...depth]), elementBytes({ doubles })), BLOCK_BYTES);
  return { size: tripCount(rows), least: contiguous && !fitsCache ? 2 : TILE.rows };
}

// A piece that packs its own columns should multiply them by at least this many rows.
const ROWS_PER_PACKING = 64;

// A piece packs its rows of integers for itself, which takes about as long as multiplying them by 16 columns of bytes.
const MIN_BYTE_COLUMNS = 3 * BLOCK_COLUMNS.min;

/**
 * How a product is split among threads: by batch, by blocks of columns, and then by rows. With few rows, the blocks
 * are split too.
 */
export function parallelLoops(schedule: ProductSchedule): ParallelLoop[] {
  const { batch, rows, columns, blockColumns, blockRows, prepacked, narrow } = schedule;
  const minColumns = narrow?.encoding === "bytes" ? MIN_BYTE_COLUMNS : BLOCK_COLUMNS.min;
  const rowStep = blockRows * (prepacked ? 1 : Math.ceil(ROWS_PER_PACKING / blockRows));
  const fewRows = estimateDim(tripCount(rows)) < 8 * rowStep;
  return [
    ...splitAnywhere(batch),
    { extent: columns.extent, step: fewRows ? minColumns : blockColumns },
    { extent: tripCount(rows), step: rowStep },
  ];
}

export function describeProduct(schedule: ProductSchedule): string {
  const { batch, rows, columns, depth, blockColumns, prepacked, pairs, doubles, narrow, usesTileFamily, tileRows } =
    schedule;
  const form = narrow ? `as ${narrow.encoding} ` : pairs ? "as pairs of int16 " : "";
  const tiles = usesTileFamily ? "the host's fastest tiles" : `${tileRows} × ${panelColumns({ doubles })} tiles`;
  const packing = `columns packed ${form}${prepacked ? "once" : "at each call"}, in blocks of ${blockColumns}`;
  return `${describeShape(batch, rows, depth, [columns])} in ${tiles}, ${packing}`;
}
