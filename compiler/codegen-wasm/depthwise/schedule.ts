import { exactQuotient, mulDims } from "../../ir/dim.ts";
import { indicesOf, type Kernel, type ProductKernel } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { type Expr, type LoadExpr, reachable } from "../../loops/expr.ts";
import { type Index, strideOf } from "../../loops/index-math.ts";
import { asLoop, byStride, type Loop, tripCount, tripIndex } from "../../loops/loops.ts";
import { TERM_COST } from "../family.ts";
import { LANES } from "../instructions.ts";
import { isWideAlong } from "../nest/schedule.ts";
import { inPlaceLoad } from "../product/schedule.ts";
import { PIXELS_AT_ONCE } from "./tiles.ts";

/**
 * A product in which each channel slides a window of its own over a row of pixels: a depthwise convolution, channels
 * last. Neighbouring pixels share most of their loads.
 */
export interface DepthwiseSchedule {
  readonly rows: readonly Loop[];
  readonly pixels: Loop;
  readonly channels: Loop & { readonly extent: number };
  /** The window: its lines, and the taps along the row in each. */
  readonly lines: readonly Loop[];
  readonly taps: Loop & { readonly extent: number };
  /** How many taps the window moves from one pixel to the next. */
  readonly stride: number;
  /** Where its guard fails, the input is zeros. */
  readonly input: LoadExpr;
  readonly weights: LoadExpr;
  /** How many pixels are summed before the epilogue takes them. */
  readonly blockPixels: number;
}

// The weights of a line, and an accumulator for each pixel, must fit the registers.
const MAX_TAPS = 7;
// A block of sums stays in a quarter of L1.
const BLOCK_FLOATS = 2048;

function withFactors(kernel: Kernel, factor: Expr, weights: Expr): DepthwiseSchedule | undefined {
  if (weights.op !== "load" || weights.operands.length > 0) return undefined;
  const outer = byStride(kernel.outer, kernel.stores[0].index).map(asLoop);
  const inner = byStride(kernel.inner, weights.index).map(asLoop);
  if (outer.length < 2 || inner.length === 0) return undefined;
  const [pixels, channels] = outer.slice(-2);
  const taps = inner[inner.length - 1];
  if (typeof channels.extent !== "number" || channels.extent < LANES) return undefined;
  if (typeof taps.extent !== "number" || taps.extent > MAX_TAPS) return undefined;
  if (weights.index.key !== tripIndex([...inner, channels]).key) return undefined;

  const input = inPlaceLoad(factor, [channels]);
  const tapStride = input && strideOf(input.index, taps.variable);
  const stride = tapStride && exactQuotient(strideOf(input.index, pixels.variable) ?? 0, tapStride);
  if (!input || typeof stride !== "number" || stride < 1 || stride > taps.extent) return undefined;
  // The input, padding included, must depend on a pixel and a tap only through `pixel * stride + tap`.
  const slides = (index: Index): boolean => {
    const step = strideOf(index, taps.variable);
    return step !== undefined && strideOf(index, pixels.variable) === mulDims(step, stride);
  };
  if (!indicesOf(reachable([factor])).every(slides)) return undefined;
  const blockPixels = Math.max(Math.floor(BLOCK_FLOATS / channels.extent / PIXELS_AT_ONCE), 2) * PIXELS_AT_ONCE;
  return {
    rows: outer.slice(0, -2),
    pixels,
    channels: { ...channels, extent: channels.extent },
    lines: inner.slice(0, -1),
    taps: { ...taps, extent: taps.extent },
    stride,
    input,
    weights,
    blockPixels,
  };
}

/** The schedule of `kernel` as a depthwise convolution, if it is one. */
export function depthwiseCandidates(kernel: ProductKernel): DepthwiseSchedule[] {
  const { result, factors, outer, inner } = kernel;
  if (result.type !== "f32" || inner.some(({ extent }) => typeof extent !== "number" || extent === 0)) return [];
  const schedule = withFactors(kernel, ...factors);
  return schedule && !outer.some((variable) => isWideAlong(kernel, variable)) ? [schedule] : [];
}

export const depthwiseCost = (
  { rows, pixels, channels, lines, taps }: DepthwiseSchedule,
  sizeOf: SizeEstimate,
): number => sizeOf(tripCount([...rows, pixels, channels, ...lines, taps])) * TERM_COST;

export const describeDepthwise = ({ rows, pixels, channels, lines, taps, stride }: DepthwiseSchedule): string =>
  `depthwise: ${tripCount(rows)} rows of ${pixels.extent} × ${channels.extent}, a window of ${tripCount(lines)} × ${taps.extent} in steps of ${stride}`;
