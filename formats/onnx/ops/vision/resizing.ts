import type { Tensor } from "../../../../library/core/tensor.ts";
import { type AxisResize, COORDINATES } from "../../../../library/image/positions.ts";
import { type ResampleOptions, ROUNDINGS, type Rounding, resample } from "../../../../library/image/resample.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { choiceOf } from "../operands.ts";
import { checkFixedScale, stretchesOf } from "./resize-plan.ts";
import { toChannelsFirst, toChannelsLast } from "./spatial.ts";

function resized(node: OnnxNode, method: ResampleOptions, x: Tensor, stretches: readonly AxisResize[]): Tensor {
  if (method.antialias && method.mode !== "nearest") for (const stretch of stretches) checkFixedScale(node, stretch);
  const isImage = x.ndim >= 3 && stretches.every(({ axis, from, to }) => axis >= 2 || from === to);
  if (!isImage) return resample(method, x, stretches);
  const moved = stretches.map((stretch) => ({ ...stretch, axis: [0, x.ndim - 1][stretch.axis] ?? stretch.axis - 1 }));
  return toChannelsFirst(resample(method, toChannelsLast(x), moved));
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
  const method: ResampleOptions = {
    mode: choiceOf(node, "mode", ["nearest", "linear", "cubic"]),
    coordinates: choiceOf(node, "coordinate_transformation_mode", COORDINATES),
    rounding: choiceOf(node, "nearest_mode", Object.keys(ROUNDINGS) as Rounding[]),
    antialias: node.int("antialias", 0) !== 0,
    cubicSlope: node.float("cubic_coeff_a", -0.75),
    excludesOutside: node.int("exclude_outside", 0) !== 0,
    extrapolation: node.float("extrapolation_value", 0),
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
