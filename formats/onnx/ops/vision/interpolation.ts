import { type Dim, subDims } from "../../../../compiler/ir/dim.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { cubicWeight } from "../../../../library/image/filters.ts";
import { np } from "../../../../library/namespaces.ts";

/** One of the pixels along an axis that an interpolated sample reads. */
export interface Tap {
  readonly at: Tensor;
  readonly weight?: Tensor;
  /** Where this is false, the pixel is 0. */
  readonly inside?: Tensor;
}

/** The pixels around each of `places`, some of which may lie outside the image. */
export function tapsAround(places: Tensor, mode: "nearest" | "linear" | "cubic"): Tap[] {
  if (mode === "nearest") return [{ at: places.round().astype("int32") }];
  const pixel = places.floor().astype("int32");
  const share = places.sub(places.floor());
  if (mode === "cubic") {
    return [-1, 0, 1, 2].map((step) => ({ at: pixel.add(step), weight: cubicWeight(share.sub(step), -0.75) }));
  }
  return [
    { at: pixel, weight: np.subtract(1, share) },
    { at: pixel.add(1), weight: share },
  ];
}

/** Edge padding: clamps `tap` to an axis of `size`. */
export const clamped = (tap: Tap, size: Dim): Tap => ({ ...tap, at: np.clip(tap.at, 0, subDims(size, 1)) });

/** Zero padding: a `tap` outside an axis of `size` reads 0. */
export const zeroPadded = (tap: Tap, size: Dim): Tap => ({
  ...clamped(tap, size),
  inside: np.logicalAnd(tap.at.greaterEqual(0), tap.at.less(size)),
});

export const sumOf = (terms: readonly Tensor[]): Tensor => terms.reduce((sum, term) => sum.add(term));
const productOf = (factors: readonly Tensor[]): Tensor => factors.reduce((product, factor) => product.mul(factor));
const allOf = (masks: readonly Tensor[]): Tensor => masks.reduce((all, mask) => np.logicalAnd(all, mask));

/** The terms of an interpolation in channels-last `images`: one for each combination of a tap from every one of `axes`. */
export function weightedPixels(
  images: Tensor,
  leading: readonly Tensor[],
  axes: readonly (readonly Tap[])[],
): Tensor[] {
  const corners = axes.reduce<Tap[][]>(
    (chosen, taps) => chosen.flatMap((some) => taps.map((tap) => [...some, tap])),
    [[]],
  );
  return corners.map((taps) => {
    const pixels = images.get(...leading, ...taps.map(({ at }) => at));
    const weights = taps.flatMap(({ weight }) => weight ?? []);
    const masks = taps.flatMap(({ inside }) => inside ?? []);
    const weighted = weights.length > 0 ? pixels.mul(np.expandDims(productOf(weights), -1)) : pixels;
    return masks.length > 0 ? np.where(np.expandDims(allOf(masks), -1), weighted, np.zerosLike(weighted)) : weighted;
  });
}
