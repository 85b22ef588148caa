import { mulDims } from "../../compiler/ir/dim.ts";
import { isFloat } from "../../compiler/ir/dtype.ts";
import { range } from "../../compiler/ir/types.ts";
import { cast } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import * as np from "../np/index.ts";
import { filled } from "../primitives/pointwise.ts";
import { broadcast, reshape } from "../primitives/views.ts";
import { FILTERS, type Filter } from "./filters.ts";
import { type AxisResize, type Coordinates, type InputPositions, inputPositions } from "./positions.ts";

// The resampler behind both `image.resize` and ONNX's Resize.

/** For each rounding mode, whether a position `rest / whole` of the way to the next pixel rounds up to it. */
export const ROUNDINGS = {
  round_prefer_floor: (rest: Tensor, whole: Tensor) => rest.mul(2).greater(whole),
  round_prefer_ceil: (rest: Tensor, whole: Tensor) => rest.mul(2).greaterEqual(whole),
  floor: (rest: Tensor, whole: Tensor) => rest.greaterEqual(whole),
  ceil: (rest: Tensor) => rest.greater(0),
};

export type Rounding = keyof typeof ROUNDINGS;

export interface ResampleOptions {
  readonly mode: "nearest" | Filter;
  readonly coordinates: Coordinates;
  /** The first versions of ONNX have no rounding mode: they round down when they enlarge, and up when they shrink. */
  readonly rounding?: Rounding;
  /** Whether to widen the filter where an axis shrinks. The scales must then be numbers. */
  readonly antialias?: boolean;
  /** The slope of the cubic filter at a distance of 1. */
  readonly cubicSlope?: number;
  /** Whether taps outside the input are left out. Otherwise they read its edge. */
  readonly excludesOutside?: boolean;
  /** The value for positions outside the input, where a region extends past it. */
  readonly extrapolation?: number;
}

const pixelsAt = (x: Tensor, axis: number, at: Tensor): Tensor => np.take(x, at, { axis, mode: "clip" });
const along = (x: Tensor, axis: number, values: Tensor): Tensor =>
  reshape(values, [values.shape[0], ...x.shape.slice(axis + 1).map(() => 1)]);

function nearest(
  { rounding }: ResampleOptions,
  x: Tensor,
  { axis, over, under }: AxisResize,
  { pixel, rest, whole }: InputPositions,
): Tensor {
  const roundsUp = ROUNDINGS[rounding ?? (over < under ? "ceil" : "floor")];
  return pixelsAt(x, axis, pixel.add(cast(roundsUp(rest, whole), "int32")));
}

// A filter of up to this many taps is unrolled, so that it fuses into one loop.
const FEW_TAPS = 4;

/**
 * A pixel of weight 0 adds nothing, even if it is infinite. So an axis whose size turns out not to change keeps every
 * pixel.
 */
const weighted = (pixels: Tensor, weights: Tensor): Tensor => np.where(weights.equal(0), 0, pixels).mul(weights);

function filtered(
  { mode, antialias, cubicSlope = -0.75, excludesOutside }: ResampleOptions,
  x: Tensor,
  resize: AxisResize,
  { pixel, rest, whole }: InputPositions,
): Tensor {
  const { axis, from, to, over, under } = resize;
  const filter = FILTERS[mode as Filter];
  const narrowing = antialias ? Math.min((over as number) / (under as number), 1) : 1;
  const radius = Math.ceil(filter.radius / narrowing);
  const taps = np.arange(1 - radius, radius + 1);
  const at = reshape(pixel, [to, 1]).add(taps);
  const share = reshape(cast(rest, x.dtype).div(cast(whole, x.dtype)), [to, 1]);
  const offsets = cast(taps, x.dtype).sub(share).mul(narrowing);
  let weights = filter.weight(offsets, cubicSlope);
  if (excludesOutside) weights = np.where(np.logicalAnd(at.greaterEqual(0), at.less(from)), weights, 0);
  if (excludesOutside || narrowing < 1) weights = weights.div(weights.sum({ axis: 1, keepdims: true }));
  if (2 * radius > FEW_TAPS) {
    const spread = reshape(weights, [...weights.shape, ...x.shape.slice(axis + 1).map(() => 1)]);
    return weighted(pixelsAt(x, axis, at), spread).sum({ axis: axis + 1 });
  }
  const term = (tap: number): Tensor =>
    weighted(pixelsAt(x, axis, at.get(":", tap)), along(x, axis, weights.get(":", tap)));
  return range(0, 2 * radius)
    .map(term)
    .reduce((sum, next) => sum.add(next));
}

/** Returns whether a resize only repeats each pixel `over` times. */
function repeats(
  { mode, coordinates, rounding = "floor" }: ResampleOptions,
  { from, to, over, under, region, coversAxis }: AxisResize,
): boolean {
  if (typeof over !== "number" || to !== mulDims(from, over) || under !== 1) return false;
  if (region) return over === 1 && coversAxis === true && from !== 1;
  if (coordinates === "tf_half_pixel_for_nn") return over === 1 || (mode === "nearest" && rounding === "floor");
  if (over === 1) return true;
  if (mode !== "nearest" || coordinates === "align_corners") return false;
  return coordinates === "asymmetric" ? rounding === "floor" : rounding.startsWith("round");
}

function repeated(x: Tensor, resizes: readonly AxisResize[]): Tensor {
  const { shape } = x.type;
  const times = shape.map((_, i) => resizes.find(({ axis }) => axis === i)?.over ?? 1);
  if (times.every((count) => count === 1)) return x;
  const paired = shape.flatMap((size) => [size, 1]);
  const copies = shape.flatMap((size, i) => [size, times[i]]);
  const merged = shape.map((size, i) => mulDims(size, times[i]));
  return reshape(broadcast(reshape(x, paired), copies), merged);
}

/** Resizes one axis after another. */
export function resample(method: ResampleOptions, input: Tensor, resizes: readonly AxisResize[]): Tensor {
  const { mode, coordinates } = method;
  const rest = resizes.filter((resize) => !repeats(method, resize));
  const float = input.dtype === "float64" ? "float64" : "float32";
  const repeating = resizes.filter((resize) => !rest.includes(resize));
  let x = repeated(input, repeating);
  if (rest.length === 0) return x;
  if (rest.some(({ to }) => to === 0)) {
    const shape = x.shape.map((size, i) => rest.find(({ axis }) => axis === i)?.to ?? size);
    return filled(shape, 0, x.dtype);
  }
  if (mode !== "nearest") x = cast(x, float);
  const masks: Tensor[] = [];
  for (const resize of rest) {
    const places = inputPositions(coordinates, resize, float);
    x = mode === "nearest" ? nearest(method, x, resize, places) : filtered(method, x, resize, places);
    if (places.outside) masks.push(along(x, resize.axis, places.outside));
  }
  for (const outside of masks) x = np.where(outside, cast(filled([], method.extrapolation ?? 0, float), x.dtype), x);
  return cast(isFloat(x.dtype) && !isFloat(input.dtype) ? x.round() : x, input.dtype);
}
