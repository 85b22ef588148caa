import { mulDims } from "../../../../compiler/ir/dim.ts";
import { isFloat } from "../../../../compiler/ir/dtype.ts";
import { range } from "../../../../compiler/ir/types.ts";
import { cast } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { broadcast, reshape } from "../../../../library/primitives/views.ts";
import { tryKnown } from "../../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";
import { cubicWeight, linearWeight, sumOf } from "./interpolation.ts";
import { COORDINATES, type Coordinates, type Places, placesOf } from "./resize-places.ts";
import { type Stretch, scaleOf, stretchesOf } from "./resize-plan.ts";
import { alternate, toChannelsFirst, toChannelsLast } from "./spatial.ts";

/** Whether a place that lies `rest / whole` of the way to the next pixel takes that one. */
const ROUNDINGS = {
  round_prefer_floor: (rest: Tensor, whole: Tensor) => rest.mul(2).greater(whole),
  round_prefer_ceil: (rest: Tensor, whole: Tensor) => rest.mul(2).greaterEqual(whole),
  floor: (rest: Tensor, whole: Tensor) => rest.greaterEqual(whole),
  ceil: (rest: Tensor) => rest.greater(0),
};

type Rounding = keyof typeof ROUNDINGS;

interface Method {
  readonly mode: "nearest" | "linear" | "cubic";
  readonly coordinates: Coordinates;
  /** The first versions have none: they round down when they enlarge, and up when they shrink. */
  readonly rounding?: Rounding;
}

const pixelsAt = (x: Tensor, axis: number, at: Tensor): Tensor => np.take(x, at, { axis, mode: "clip" });
const along = (x: Tensor, axis: number, values: Tensor): Tensor =>
  reshape(values, [values.shape[0], ...x.shape.slice(axis + 1).map(() => 1)]);

function nearest(
  { rounding }: Method,
  x: Tensor,
  { axis, over, under }: Stretch,
  { pixel, rest, whole }: Places,
): Tensor {
  const roundsUp = ROUNDINGS[rounding ?? (over < under ? "ceil" : "floor")];
  return pixelsAt(x, axis, pixel.add(cast(roundsUp(rest, whole), "int32")));
}

// A filter of up to this many taps is written out, which fuses into one loop.
const FEW_TAPS = 4;

/** A pixel of weight 0 adds nothing, even if it is infinite. So a size that stays the same at a call keeps every pixel. */
const weighted = (pixels: Tensor, weights: Tensor): Tensor => np.where(weights.equal(0), 0, pixels).mul(weights);

function filtered(
  node: OnnxNode,
  { mode }: Method,
  x: Tensor,
  stretch: Stretch,
  { pixel, rest, whole }: Places,
): Tensor {
  const { axis, from, to } = stretch;
  const narrowing = node.int("antialias", 0) === 0 ? 1 : Math.min(scaleOf(node, stretch), 1);
  const radius = Math.ceil((mode === "linear" ? 1 : 2) / narrowing);
  const taps = np.arange(1 - radius, radius + 1);
  const at = reshape(pixel, [to, 1]).add(taps);
  const share = reshape(cast(rest, x.dtype).div(cast(whole, x.dtype)), [to, 1]);
  const offsets = cast(taps, x.dtype).sub(share).mul(narrowing);
  let weights = mode === "linear" ? linearWeight(offsets) : cubicWeight(offsets, node.float("cubic_coeff_a", -0.75));
  const excludes = node.int("exclude_outside", 0) !== 0;
  if (excludes) weights = np.where(np.logicalAnd(at.greaterEqual(0), at.less(from)), weights, 0);
  if (excludes || narrowing < 1) weights = weights.div(weights.sum({ axis: 1, keepdims: true }));
  if (2 * radius > FEW_TAPS) {
    const spread = reshape(weights, [...weights.shape, ...x.shape.slice(axis + 1).map(() => 1)]);
    return weighted(pixelsAt(x, axis, at), spread).sum({ axis: axis + 1 });
  }
  const term = (tap: number): Tensor =>
    weighted(pixelsAt(x, axis, at.get(":", tap)), along(x, axis, weights.get(":", tap)));
  return sumOf(range(0, 2 * radius).map(term));
}

/** Whether `stretch` only repeats each pixel `over` times. */
function repeats(
  { mode, coordinates, rounding = "floor" }: Method,
  { from, to, over, under, region }: Stretch,
): boolean {
  if (typeof over !== "number" || to !== mulDims(from, over) || under !== 1) return false;
  if (region) return over === 1 && region.every((share, end) => tryKnown(share)?.[0] === end) && from !== 1;
  if (coordinates === "tf_half_pixel_for_nn") return over === 1 || (mode === "nearest" && rounding === "floor");
  if (over === 1) return true;
  if (mode !== "nearest" || coordinates === "align_corners") return false;
  return coordinates === "asymmetric" ? rounding === "floor" : rounding.startsWith("round");
}

function repeated(x: Tensor, stretches: readonly Stretch[]): Tensor {
  const { shape } = x.type;
  const times = shape.map((_, i) => stretches.find(({ axis }) => axis === i)?.over ?? 1);
  if (times.every((count) => count === 1)) return x;
  const apart = reshape(x, alternate(shape, Array(x.ndim).fill(1)));
  return reshape(
    broadcast(apart, alternate(shape, times)),
    shape.map((size, i) => mulDims(size, times[i])),
  );
}

/** Resizes one axis after another. */
function resample(node: OnnxNode, method: Method, input: Tensor, stretches: readonly Stretch[]): Tensor {
  const { mode, coordinates } = method;
  const rest = stretches.filter((stretch) => !repeats(method, stretch));
  const float = input.dtype === "float64" ? "float64" : "float32";
  let x = repeated(
    input,
    stretches.filter((stretch) => !rest.includes(stretch)),
  );
  if (rest.length === 0) return x;
  if (rest.some(({ to }) => to === 0)) {
    return filled(
      x.shape.map((size, i) => rest.find(({ axis }) => axis === i)?.to ?? size),
      0,
      x.dtype,
    );
  }
  if (mode !== "nearest") x = cast(x, float);
  const masks: Tensor[] = [];
  for (const stretch of rest) {
    const places = placesOf(coordinates, stretch, float);
    x = mode === "nearest" ? nearest(method, x, stretch, places) : filtered(node, method, x, stretch, places);
    if (places.outside) masks.push(along(x, stretch.axis, places.outside));
  }
  for (const outside of masks)
    x = np.where(outside, cast(filled([], node.float("extrapolation_value", 0), float), x.dtype), x);
  return cast(isFloat(x.dtype) && !isFloat(input.dtype) ? x.round() : x, input.dtype);
}

function resized(node: OnnxNode, method: Method, x: Tensor, stretches: readonly Stretch[]): Tensor {
  const isImage = x.ndim >= 3 && stretches.every(({ axis, from, to }) => axis >= 2 || from === to);
  if (!isImage) return resample(node, method, x, stretches);
  const moved = stretches.map((stretch) => ({ ...stretch, axis: [0, x.ndim - 1][stretch.axis] ?? stretch.axis - 1 }));
  return toChannelsFirst(resample(node, method, toChannelsLast(x), moved));
}

const upsample: OnnxOp = ([x, given], node) => {
  const mode = choiceOf(node, "mode", ["nearest", "linear", "bilinear"]) === "nearest" ? "nearest" : "linear";
  const scales =
    given ?? (node.opset < 7 ? [1, 1, node.float("height_scale"), node.float("width_scale")] : node.floats("scales"));
  return resized(node, { mode, coordinates: "asymmetric" }, x, stretchesOf(node, x, { scales }));
};

const resize: OnnxOp = (inputs, node) => {
  if (node.opset < 11) return upsample(inputs, node);
  const [x, roi, scales, sizes] = inputs;
  const method: Method = {
    mode: choiceOf(node, "mode", ["nearest", "linear", "cubic"]),
    coordinates: choiceOf(node, "coordinate_transformation_mode", COORDINATES),
    rounding: choiceOf(node, "nearest_mode", Object.keys(ROUNDINGS) as Rounding[]),
  };
  const region =
    method.coordinates === "tf_crop_and_resize" ? (roi ?? node.refuse("It crops, but has no roi.")) : undefined;
  return resized(node, method, x, stretchesOf(node, x, { scales, sizes, region }));
};

export const RESIZING: OnnxOps = {
  Resize: {
    opsets: [10, 29],
    attributes: [
      "antialias",
      "axes",
      "exclude_outside",
      "keep_aspect_ratio_policy",
      "mode",
      { name: "coordinate_transformation_mode", since: 11 },
      "cubic_coeff_a",
      "extrapolation_value",
      { name: "nearest_mode", since: 11 },
    ],
    shapeInputs: [1, 2, 3],
    run: resize,
  },
  Upsample: {
    opsets: [1, 29],
    attributes: [{ name: "height_scale", before: 7 }, "mode", "scales", { name: "width_scale", before: 7 }],
    requiredInputs: ({ opset }) => (opset < 9 ? [0] : [0, 1]),
    shapeInputs: [1],
    run: upsample,
  },
};
