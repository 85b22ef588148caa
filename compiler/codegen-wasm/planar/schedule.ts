import type { ProductKernel, ReductionKernel } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { reachable } from "../../loops/expr.ts";
import { strideOf, type Variable } from "../../loops/index-math.ts";
import { extentOf, tripCount } from "../../loops/loops.ts";
import { LANES } from "../instructions.ts";
import { bodyCost, isWideAlong } from "../nest/schedule.ts";
import { MAX_TILE_FEATURES, type PlanarTile, tileVectors } from "./tiles.ts";
import { type SlidingWindow, slidingWindowOf, type WindowAxis } from "./windows.ts";

/**
 * The image is cut into blocks. The input of a block is copied once, with its padding, into a plane for each channel.
 * With a stride, the pixels are deinterleaved into one plane for each phase, so every term of the window is at a
 * fixed offset from its pixel. The rows of a plane are contiguous and tiles run across their ends, so a narrow image
 * still fills its vectors.
 */
export interface PlanarSchedule extends SlidingWindow {
  readonly tile: PlanarTile;
  /** The size of a window, all its planes included. */
  readonly terms: number;
  readonly blockRows: number;
  readonly blockColumns: number;
  /**
   * The cost of copying one element of the input into its plane, and what scattered stores add to that of one result.
   */
  readonly copyCost: number;
  readonly scatterCost: number;
}

// A window is one running sum, so it is no longer than a block of the tiles of a product.
const MAX_TERMS = 512;

// The results of a block stay in L1, and its planes in L2. If even the smallest block is far larger, there is no
// candidate.
const BLOCK_RESULTS = 4096;
const PLANES_FLOATS = { wanted: 32 * 1024, max: 256 * 1024 };

// An image of unknown width may be narrow, and then only the height of a block gives it some size.
const BLOCK_COLUMNS = { min: 64, ofUnknownWidth: 128 };

// A width that is not known may be a few frames of a stream. Listing the weights of more features would then be most of
// the time.
const MAX_FEATURES_OF_UNKNOWN_WIDTH = 12;

// The epilogue takes up to four vectors at a time, and a block begins at a multiple of that.
const COLUMN_STEP = 4 * LANES;

// Costs, in about the time of one vector instruction: of finding a term's input in a tile, of the loops over one row,
// of listing a term or a weight for a block, of the rest of a block, and of a store whose lanes are apart.
const COST = { term: 2, row: 12, listing: 3, block: 60, scatter: 5 };

/** How many pixels a plane has along `axis` beyond those of its block. */
export const haloOf = (axis: WindowAxis | undefined): number =>
  axis ? Math.floor((axis.taps - 1) / axis.stride) * axis.dilation : 0;

/** The counter that steps from each pixel of the input to the next. */
export const unitCounter = ({ pixel, tap, dilation }: WindowAxis): Variable => (tap && dilation === 1 ? tap : pixel);

/** Whether the input is copied in vectors. Shuffles can deinterleave those into at most two phases. */
export const copiesVectors = ({ stride }: WindowAxis): boolean => stride <= 2;

export const planeCount = ({ planes, rows, columns }: SlidingWindow): number =>
  (tripCount(planes) as number) * (rows?.stride ?? 1) * columns.stride;

export const featureCount = ({ features }: SlidingWindow): number => (features?.extent ?? 1) as number;

/**
 * A block length of at most about `most` that divides `axis` evenly. It is a multiple of `step`, unless one block
 * covers the axis.
 */
function blockLength(axis: WindowAxis | undefined, most: number, step: number): number {
  const extent = axis?.pixel.extent ?? 1;
  const longest = Math.max(Math.floor(most / step), 1) * step;
  if (typeof extent !== "number") return longest;
  return extent <= longest ? extent : Math.ceil(extent / Math.ceil(extent / longest) / step) * step;
}

function tileOf(window: SlidingWindow): PlanarTile {
  const count = window.weights ? featureCount(window) : 0;
  const passes = Math.max(Math.ceil(count / MAX_TILE_FEATURES), 1);
  return { features: Math.ceil(count / passes), reducer: window.reducer };
}

export function planarCandidates(kernel: ProductKernel | ReductionKernel): PlanarSchedule[] {
  const terms = extentOf(kernel.inner);
  const window = typeof terms === "number" && terms <= MAX_TERMS && slidingWindowOf(kernel);
  if (!window) return [];
  const { rows, columns, input } = window;
  const along = unitCounter(columns);
  if (isWideAlong(kernel, along) || isWideAlong(kernel, columns.pixel)) return [];

  const tile = tileOf(window);
  const pixels = Math.min(BLOCK_RESULTS / Math.max(tile.features, 2), PLANES_FLOATS.wanted / planeCount(window));
  // Neighbouring blocks both copy the halo between them, so a block is at least a few halos high.
  const minRows = Math.max(2 * haloOf(rows), 1);
  const isUnknown = rows !== undefined && typeof columns.pixel.extent !== "number";
  const fitting = Math.min(pixels / minRows, isUnknown ? BLOCK_COLUMNS.ofUnknownWidth : Infinity);
  const blockColumns = blockLength(columns, Math.max(fitting, 2 * haloOf(columns), BLOCK_COLUMNS.min), COLUMN_STEP);
  const pitch = blockColumns + haloOf(columns);
  const blockRows = blockLength(rows, Math.max(pixels / pitch, minRows), 1);
  if (planeCount(window) * (blockRows + haloOf(rows)) * pitch > PLANES_FLOATS.max) return [];

  const inLanes = copiesVectors(columns);
  const copyCost = (bodyCost(reachable([input]), [], along, inLanes) + columns.stride) / (inLanes ? LANES : 1);
  const scattered = kernel.stores.filter(({ index }) => strideOf(index, columns.pixel) !== 1);
  const scatterCost = (COST.scatter * scattered.length) / LANES;
  return [{ ...window, tile, terms, blockRows, blockColumns, copyCost, scatterCost }];
}

export function planarCost(schedule: PlanarSchedule, sizeOf: SizeEstimate): number {
  const { batch, groups, rows, columns, tile, terms, copyCost, scatterCost } = schedule;
  const features = featureCount(schedule);
  if (typeof columns.pixel.extent !== "number" && features > MAX_FEATURES_OF_UNKNOWN_WIDTH) return Infinity;
  const height = sizeOf(rows?.pixel.extent ?? 1);
  const width = sizeOf(columns.pixel.extent);
  const blockRows = Math.min(schedule.blockRows, height);
  const blockColumns = Math.min(schedule.blockColumns, width);
  const pitch = blockColumns + haloOf(columns);
  const copying = planeCount(schedule) * (blockRows + haloOf(rows)) * (pitch * copyCost + COST.row / columns.stride);

  const tileFeatures = Math.max(tile.features, 1);
  const tiles = Math.ceil(((blockRows - 1) * pitch + blockColumns) / LANES / tileVectors(tile));
  const onePass = terms * (tiles * (tileFeatures * tileVectors(tile) + COST.term) + COST.listing * (1 + tile.features));
  const finishing = features * blockRows * (blockColumns * (2 / LANES + scatterCost) + COST.row);
  const blocks = (sizeOf(tripCount([...batch, ...groups])) * height * width) / (blockRows * blockColumns);
  return blocks * (copying + Math.ceil(features / tileFeatures) * onePass + finishing + COST.block);
}

export function describePlanar(schedule: PlanarSchedule): string {
  const { batch, groups, planes, rows, columns, weights, reducer, blockRows, blockColumns } = schedule;
  const images = `${tripCount([...batch, ...groups])} images of ${rows?.pixel.extent ?? 1} × ${columns.pixel.extent}`;
  const work = weights ? `${tripCount(planes)} → ${featureCount(schedule)} channels` : reducer;
  const window = `a window of ${rows?.taps ?? 1} × ${columns.taps}`;
  return `planar: ${images}, ${work}, ${window}, in blocks of ${blockRows} × ${blockColumns}`;
}
