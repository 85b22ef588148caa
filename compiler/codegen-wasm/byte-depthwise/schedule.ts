import type { ProductKernel } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import type { Expr } from "../../loops/expr.ts";
import { asLoop, byStride, type Loop, tripCount } from "../../loops/loops.ts";
import { TERM_COST } from "../family.ts";
import { LANES } from "../instructions.ts";
import { isWideAlong } from "../nest/schedule.ts";
import { type ByteFactor, byteFactorOf, isRun } from "../product/byte-rows.ts";

/** A depthwise convolution of bytes, channels last. The window may have any rank, strides and dilation. */
export interface ByteDepthwiseSchedule {
  readonly rows: readonly Loop[];
  readonly pixels: Loop;
  readonly channels: Loop & { readonly extent: number };
  readonly taps: readonly Loop[];
  readonly input: ByteFactor;
  /** They fit int16, and vary only with the channel and the tap. */
  readonly weights: Expr;
  /** How many pixels are summed before the epilogue takes them. */
  readonly blockPixels: number;
}

// With fewer, most of each vector of bytes would be wasted.
const MIN_CHANNELS = 8;
// A block of sums stays in a quarter of L1.
const BLOCK_SUMS = 2048;

export function byteDepthwiseCandidates(kernel: ProductKernel): ByteDepthwiseSchedule[] {
  const [factor, weights] = kernel.factors;
  const input = kernel.factorsFitInt16 ? byteFactorOf(kernel.builder, factor) : undefined;
  if (!input || kernel.outer.length < 2 || kernel.inner.length === 0) return [];
  if (kernel.inner.some(({ extent }) => typeof extent !== "number" || extent === 0)) return [];
  const outer = byStride(kernel.outer, kernel.stores[0].index).map(asLoop);
  const [pixels, channels] = outer.slice(-2);
  const { extent } = channels;
  if (typeof extent !== "number" || extent < MIN_CHANNELS || !isRun(input, channels)) return [];
  if (outer.slice(0, -1).some(({ variable }) => weights.variables.has(variable))) return [];
  if (kernel.outer.some((variable) => isWideAlong(kernel, variable))) return [];
  return [
    {
      rows: outer.slice(0, -2),
      pixels,
      channels: { ...channels, extent },
      taps: kernel.inner.map(asLoop),
      input,
      weights,
      blockPixels: Math.max(Math.floor(BLOCK_SUMS / extent / LANES), 1) * LANES,
    },
  ];
}

export const byteDepthwiseCost = (
  { rows, pixels, channels, taps }: ByteDepthwiseSchedule,
  sizeOf: SizeEstimate,
): number => sizeOf(tripCount([...rows, pixels, channels, ...taps])) * TERM_COST;

export const describeByteDepthwise = ({ rows, pixels, channels, taps }: ByteDepthwiseSchedule): string =>
  `depthwise bytes: ${tripCount(rows)} rows of ${pixels.extent} × ${channels.extent}, a window of ${tripCount(taps)}`;
