import { ceilDivDims, type Dim, productOf } from "../../ir/dim.ts";
import { indicesOf, type Kernel, type ProductKernel, type Program } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { type Expr, type LoadExpr, reachable } from "../../loops/expr.ts";
import { strideOf, type Variable } from "../../loops/index-math.ts";
import { asLoop, byStride, type Loop, tripCount } from "../../loops/loops.ts";
import { TERM_COST } from "../family.ts";
import { isWideAlong } from "../nest/schedule.ts";
import { inPlaceLoad, isConstant } from "../product/schedule.ts";
import { takesTileFamily } from "../product/tile-family.ts";
import { TILE } from "../product/tiles.ts";
import { FOUR_BY_FOUR, TAPS, TWO_BY_TWO, type WinogradForm } from "./forms.ts";

/** An axis of the image. The input depends on a pixel and a tap only through their sum. */
export interface ImageAxis {
  readonly pixel: Variable;
  readonly tap: Variable;
}

type FixedLoop = Loop & { readonly extent: number };

/** A 3 × 3 convolution in strides of 1 with constant weights. */
interface WinogradConvolution {
  readonly batch: readonly Loop[];
  readonly axes: readonly ImageAxis[];
  readonly channels: FixedLoop;
  readonly features: FixedLoop;
  readonly input: Expr;
  readonly weights: Expr;
  /** Set when the channels of a pixel are read in place. Where its guard fails they are zeros. */
  readonly inPlace?: LoadExpr;
}

/**
 * The image is cut into square tiles, and each point of a transformed tile is a row of one product of channels ×
 * features.
 */
export interface WinogradSchedule extends WinogradConvolution {
  readonly form: WinogradForm;
  /** How many tiles are transformed, and multiplied by all the weights, before the next. */
  readonly blockTiles: number;
  /** Whether the host picks the shape of the tiles that multiply the planes. */
  readonly usesTileFamily: boolean;
  /** The size of the transformed weights for one point of a tile. */
  readonly pointBytes: number;
  /** The size of those for all points, and of the floor for each feature that follows them (see `floors.ts`). */
  readonly packedBytes: number;
}

// The transformed inputs and the products of a block should stay in half of a small L2 cache.
const BLOCK_BYTES = 256 * 1024;
const BLOCK_TILES = { min: 2 * TILE.rows, max: 8 * TILE.rows };

// Costs, in multiply-adds of the tile functions. For each point of a tile: a channel or a feature through its
// transform, a channel that is gathered first, and the calls and pointers. For each block: a transformed weight, from
// memory.
const COST = { transform: 8, gather: 8, point: 150, weight: 2 };

// Transformed weights take more memory and round differently, which a small gain is not worth.
const MIN_GAIN = 1.25;
const MIN_WORK = 2 ** 20;

export const pointsOf = ({ side }: WinogradForm): number => (side + TAPS - 1) ** 2;

/** The features, with those that fill the last panel. */
export const paddedFeatures = ({ features }: WinogradConvolution): number =>
  Math.ceil(features.extent / TILE.columns) * TILE.columns;

/** How many tiles there are along each loop of the batch, and each axis. */
export const tileCounts = ({ batch, axes }: WinogradConvolution, { side }: WinogradForm): Dim[] => [
  ...batch.map(({ extent }) => extent),
  ...axes.map(({ pixel }) => ceilDivDims(pixel.extent, side)),
];

function asConvolution(
  kernel: Kernel,
  input: Expr,
  weights: Expr,
  locations: Program["locations"],
): WinogradConvolution | undefined {
  const outer = byStride(kernel.outer, kernel.stores[0].index);
  const indices = indicesOf(reachable([input]));
  const slides = ({ pixel, tap }: ImageAxis): boolean =>
    tap.extent === TAPS &&
    input.variables.has(tap) &&
    indices.every((index) => strideOf(index, tap) !== undefined && strideOf(index, tap) === strideOf(index, pixel));
  const axes = outer.flatMap((pixel) => kernel.inner.map((tap) => ({ pixel, tap })).filter(slides));
  if (axes.length !== 2 || axes[0].pixel === axes[1].pixel || axes[0].tap === axes[1].tap) return undefined;

  const summed = kernel.inner.filter((variable) => !axes.some(({ tap }) => tap === variable));
  const ofWeights = outer.filter((variable) => weights.variables.has(variable));
  if (summed.length !== 1 || ofWeights.length !== 1 || input.variables.has(ofWeights[0])) return undefined;
  if (!isConstant(weights, tripCount([...ofWeights, ...kernel.inner].map(asLoop)), locations)) return undefined;
  const channels = asLoop(summed[0]) as FixedLoop;
  const features = asLoop(ofWeights[0]) as FixedLoop;
  const batch = outer.filter((variable) => variable !== ofWeights[0] && !axes.some(({ pixel }) => pixel === variable));
  return {
    batch: batch.map(asLoop),
    axes,
    channels,
    features,
    input,
    weights,
    inPlace: inPlaceLoad(input, [channels]),
  };
}

function inForm(convolution: WinogradConvolution, form: WinogradForm, program: Program): WinogradSchedule {
  const channels = convolution.channels.extent;
  const features = paddedFeatures(convolution);
  const fitting = Math.floor(BLOCK_BYTES / (4 * pointsOf(form) * (channels + features)) / TILE.rows) * TILE.rows;
  const blockTiles = Math.min(Math.max(fitting, BLOCK_TILES.min), BLOCK_TILES.max);
  const pointBytes = 4 * channels * features;
  const packedBytes = pointsOf(form) * pointBytes + 4 * features;
  const usesTileFamily = takesTileFamily(program, productOf(tileCounts(convolution, form)));
  return { ...convolution, form, blockTiles, usesTileFamily, pointBytes, packedBytes };
}

export function winogradCost(schedule: WinogradSchedule, sizeOf: SizeEstimate): number {
  const { form, batch, axes, inPlace, blockTiles } = schedule;
  const channels = schedule.channels.extent;
  const pixels = sizeOf(tripCount([...batch, ...axes.map(({ pixel }) => asLoop(pixel))]));
  if (pixels * TAPS ** 2 * channels * schedule.features.extent < MIN_WORK) return Infinity;
  const features = paddedFeatures(schedule);
  const tiles = sizeOf(productOf(tileCounts(schedule, form)));
  const moving = COST.transform * (channels + features) + (inPlace ? 0 : COST.gather * channels) + COST.point;
  const fetching = Math.ceil(tiles / blockTiles) * COST.weight * channels * features;
  return MIN_GAIN * TERM_COST * pointsOf(form) * (tiles * (channels * features + moving) + fetching);
}

/** Each of Winograd's forms that is accurate enough for `kernel`, if that is such a convolution. */
export function winogradCandidates(kernel: ProductKernel, program: Program): WinogradSchedule[] {
  const { locations, fastMath } = program;
  const { outer, inner, stores } = kernel;
  if (kernel.result.type !== "f32" || inner.length !== 3) return [];
  if (stores.some(({ condition, combine }) => condition || combine)) return [];
  const [a, b] = kernel.factors;
  const convolution = asConvolution(kernel, a, b, locations) ?? asConvolution(kernel, b, a, locations);
  if (!convolution || [...outer, ...inner].some((variable) => variable.extent === 0 || isWideAlong(kernel, variable)))
    return [];
  return (fastMath ? [TWO_BY_TWO, FOUR_BY_FOUR] : [TWO_BY_TWO])
    .filter(({ maxChannels }) => convolution.channels.extent <= maxChannels)
    .map((form) => inForm(convolution, form, program));
}

export function describeWinograd(schedule: WinogradSchedule): string {
  const { form, channels, features, blockTiles, inPlace } = schedule;
  const tiles = `${productOf(tileCounts(schedule, form))} tiles of ${form.side} × ${form.side}`;
  return `winograd: ${tiles}, ${channels.extent} → ${features.extent} channels${inPlace ? "" : ", gathered"}, in blocks of ${blockTiles}`;
}
