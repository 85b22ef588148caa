import { addDims, type Dim, maxDim, minDim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import type { DType } from "../../../../compiler/ir/dtype.ts";
import { cast } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { sizeTensor } from "../../../imported/known.ts";
import type { Stretch } from "./resize-plan.ts";

// Where in the input each pixel of a resized axis lies.

/** Pixel `i` of the result lies at `(slope * i + start) / divisor` in the input. */
type Line = readonly [slope: Dim, start: Dim, divisor: Dim];

const twice = (size: Dim): Dim => mulDims(size, 2);
const halfPixel = ({ over, under }: Stretch): Line => [twice(under), subDims(under, over), twice(over)];

const LINES = {
  half_pixel: halfPixel,
  half_pixel_symmetric: ({ from, to, over, under }) => {
    const cutOff = subDims(mulDims(from, over), mulDims(to, under));
    return [twice(under), addDims(subDims(under, over), cutOff), twice(over)];
  },
  pytorch_half_pixel: (stretch) => {
    const [slope, start, divisor] = halfPixel(stretch);
    return [slope, mulDims(start, minDim(subDims(stretch.to, 1), 1)), divisor];
  },
  align_corners: ({ from, to }) => [subDims(from, 1), 0, maxDim(subDims(to, 1), 1)],
  asymmetric: ({ over, under }) => [under, 0, over],
  tf_half_pixel_for_nn: ({ over, under }) => [twice(under), under, twice(over)],
} satisfies Record<string, (stretch: Stretch) => Line>;

export type Coordinates = keyof typeof LINES | "tf_crop_and_resize";

/** The values of `coordinate_transformation_mode`, the default first. */
export const COORDINATES = [...Object.keys(LINES), "tf_crop_and_resize"] as Coordinates[];

/** Each place is `pixel + rest / whole`. */
export interface Places {
  readonly pixel: Tensor;
  readonly rest: Tensor;
  readonly whole: Tensor;
  readonly outside?: Tensor;
}

function placesOnLine(count: Dim, line: Line): Places {
  const [slope, start, whole] = line.map((size) => sizeTensor(size, "int64"));
  const [pixel, rest] = np.divmod(lax.iota("int64", count).mul(slope).add(start), whole);
  return { pixel: cast(pixel, "int32"), rest, whole };
}

function placesInRegion({ from, to, region = [] }: Stretch, dtype: DType): Places {
  const [start, end] = region.map((share) => cast(share, dtype));
  const [last, steps] = [from, to].map((size) => sizeTensor(subDims(size, 1), dtype));
  const step = lax.iota(dtype, to);
  const between = start.add(step.div(np.maximum(steps, 1)).mul(end.sub(start)));
  // The last is the end itself, lest rounding push it outside.
  const shares = np.where(steps.equal(0), start.add(end).div(2), np.where(step.equal(steps), end, between));
  const at = shares.mul(last);
  const outside = np.logicalOr(at.less(0), at.greater(last));
  return { pixel: cast(at.floor(), "int32"), rest: at.sub(at.floor()), whole: filled([], 1, dtype), outside };
}

/** `dtype` is the float in which a region is worked out. Any other place is exact. */
export const placesOf = (coordinates: Coordinates, stretch: Stretch, dtype: DType): Places =>
  coordinates === "tf_crop_and_resize"
    ? placesInRegion(stretch, dtype)
    : placesOnLine(stretch.to, LINES[coordinates](stretch));
