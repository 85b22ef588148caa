import { maxDim, productOf } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkChoice, checkFlag, checkOptions, checkShape, type ShapeLike } from "../core/arguments.ts";
import { resultType, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkReal } from "../primitives/pointwise.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";
import { type AxisResize, resizeToSize } from "./positions.ts";
import { type ResampleOptions, resample } from "./resample.ts";

const MODES = {
  nearest: "nearest",
  linear: "linear",
  bilinear: "linear",
  trilinear: "linear",
  triangle: "linear",
  cubic: "cubic",
  bicubic: "cubic",
  tricubic: "cubic",
  lanczos3: "lanczos3",
  lanczos5: "lanczos5",
} as const;

export type ResizeMethod = keyof typeof MODES;

export interface ResizeOptions {
  /** Whether to widen the filter where an axis shrinks, so that every pixel counts. The default is true. */
  readonly antialias?: boolean;
}

const resized = jitWhenLarge(
  ({ x }: { x: Tensor }, { method, axes }: { method: ResampleOptions; axes: AxisResize[] }) => {
    const input = method.mode === "nearest" ? x : toTensor("image.resize", x, resultType("image.resize", [x], "float"));
    return resample(method, input, axes);
  },
);

/**
 * Resizes `image` to `shape`, which has a size for every axis, including the batch and the channels. Pixels lie at the
 * centres of their cells. "nearest" keeps the dtype, and the other methods return floats.
 */
export function resize(image: TensorLike, shape: ShapeLike, method: ResizeMethod, options?: ResizeOptions): Tensor {
  const caller = "image.resize";
  const { antialias = true } = checkOptions(caller, options, ["antialias"]);
  checkFlag(caller, "antialias", antialias);
  const mode = MODES[checkChoice(caller, "method", method, Object.keys(MODES) as ResizeMethod[])];
  const x = toTensor(caller, image);
  const from: Shape = x.type.shape;
  const to = checkShape(caller, shape);
  if (to.length !== x.ndim) shapeMismatch(caller, "a new size for every axis, channels included", [from, to]);
  if (from.includes(0) && !to.includes(0)) shapeMismatch(caller, "an image that has pixels", [from, to]);
  const axes = from.flatMap((size, axis) => (size === to[axis] ? [] : resizeToSize(axis, size, to[axis])));
  if (mode !== "nearest") {
    checkReal(caller, x);
    if (antialias && axes.some(({ over, under }) => typeof over !== "number" || typeof under !== "number")) {
      const advice = "Fix those sizes, or pass { antialias: false }.";
      fail(
        "traced-value",
        `The width of the filter of ${caller} depends on the scale from [${from}] to [${to}], which is symbolic. ${advice}`,
      );
    }
  }
  const settings: ResampleOptions = {
    mode,
    coordinates: "half_pixel",
    rounding: "round_prefer_ceil",
    antialias,
    cubicSlope: -0.5,
    excludesOutside: true,
  };
  return resized(maxDim(x.size, productOf(to)), { x }, { method: settings, axes });
}
