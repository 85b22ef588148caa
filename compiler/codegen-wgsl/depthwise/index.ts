// Depthwise convolution. Each thread takes a few neighbouring pixels, and four channels as a `vec4` if channels come
// last.
//
//   for each line of the window
//     load the line's weights, and the inputs under all the thread's windows
//     sums[pixel] += input[pixel * stride + tap] * weight[tap]                   unrolled
//
// It wins when windows overlap, because a thread reads each input and each weight once for all its pixels, where
// `rows` would read them again for each. `../register-tile.ts` writes the code.

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { Variable } from "../../loops/index-math.ts";
import { byStride, extentOf } from "../../loops/loops.ts";
import { divides, mainLoad, meanStride } from "../access.ts";
import { DEFAULT_THREADS, SATURATING_THREADS, type WgslFamily } from "../family.ts";
import { copyCount, fitsRegisterTile, planRegisterTile, type RegisterTile, stepCount } from "../register-tile.ts";

// A line of the window is unrolled, so it must be short.
const MAX_TAPS = 9;
const PIXELS = [4, 2];

export interface DepthwiseSchedule extends RegisterTile {
  /** The reads of a thread for one line of the window. A `vec4` counts as one. */
  readonly reads: number;
}

function depthwiseCandidates(kernel: ProductKernel): DepthwiseSchedule[] {
  const [filter, image] = kernel.factors.toSorted((a, b) => a.variables.size - b.variables.size);
  const index = mainLoad(image)?.index;
  const isDepthwise = [...filter.variables].every((variable) => image.variables.has(variable));
  if (!index || !isDepthwise || !fitsRegisterTile(kernel)) return [];
  const window = byStride(kernel.inner, index);
  const tap = window[window.length - 1];
  const pixel = byStride(kernel.outer, index).findLast((variable) => !filter.variables.has(variable));
  const taps = tap.extent;
  if (!pixel || typeof taps !== "number" || taps > MAX_TAPS) return [];
  const stride = meanStride(index, pixel) / meanStride(index, tap);
  // Without overlap between their windows, neighbouring pixels have nothing to share.
  if (!(stride > 0 && stride < taps)) return [];
  const channel = kernel.outer.find(
    (variable) => filter.variables.has(variable) && meanStride(index, variable) === 1 && divides(4, variable.extent),
  );
  const fits = (pixels: number): boolean =>
    typeof pixel.extent === "number" ? pixels <= pixel.extent : divides(pixels, pixel.extent);
  return [...PIXELS.filter(fits), ...(channel ? [1] : [])].map((pixels) => {
    const countOf = (variable: Variable): number => (variable === pixel ? pixels : variable === channel ? 4 : 1);
    return {
      outer: byStride(kernel.outer, index).map((variable) => ({ variable, count: countOf(variable) })),
      inner: window.map((variable) => ({ variable, count: variable === tap ? taps : 1 })),
      teams: { size: 1, count: DEFAULT_THREADS, adjacent: true },
      reads: 2 * taps + (pixels - 1) * stride,
    };
  });
}

export const depthwise: WgslFamily<ProductKernel, DepthwiseSchedule> = {
  name: "depthwise",
  kinds: ["product"],
  candidates: depthwiseCandidates,
  cost({ outer, inner, reads }, sizeOf) {
    const threads = sizeOf(stepCount(outer));
    const idleness = Math.sqrt(Math.max(SATURATING_THREADS / threads, 1));
    // The other families count a term, which reads both factors, as one read.
    return (threads * sizeOf(stepCount(inner)) * reads * idleness) / 2;
  },
  emit(schedule, kernel) {
    const sizes = `${extentOf(kernel.outer)} depthwise windows of ${extentOf(kernel.inner)}`;
    return [planRegisterTile(kernel, schedule, `${sizes}, ${copyCount(schedule.outer)} for each thread`)];
  },
};
