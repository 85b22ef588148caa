import { addDims, type Dim, exactQuotient, maxDim, minDim, mulDims, subDims } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import * as lax from "../lax/index.ts";
import * as np from "../np/index.ts";
import { filled } from "../primitives/pointwise.ts";

// Maps each pixel of a resized axis to its position in the input.

/** How one axis is resized. The scale is the exact fraction `over / under`, so that ties between pixels are exact. */
export interface AxisResize {
  readonly axis: number;
  readonly from: Dim;
  readonly to: Dim;
  readonly over: Dim;
  readonly under: Dim;
  /** The start and end of the part to keep, as fractions of the axis. */
  readonly region?: readonly Tensor[];
  /** Whether the region is known to be the whole axis. */
  readonly coversAxis?: boolean;
}

export function resizeToSize(axis: number, from: Dim, to: Dim): AxisResize {
  const factor = from === to ? 1 : exactQuotient(to, from);
  return typeof factor === "number"
    ? { axis, from, to, over: factor, under: 1 }
    : { axis, from, to, over: to, under: from };
}

/** Pixel `i` of the result lies at `(slope * i + start) / divisor` in the input. */
type AffineMap = readonly [slope: Dim, start: Dim, divisor: Dim];

const twice = (size: Dim): Dim => mulDims(size, 2);
const halfPixel = ({ over, under }: AxisResize): AffineMap => [twice(under), subDims(under, over), twice(over)];

const LINES = {
  half_pixel: halfPixel,
  half_pixel_symmetric: ({ from, to, over, under }) => {
    const cutOff = subDims(mulDims(from, over), mulDims(to, under));
    return [twice(under), addDims(subDims(under, over), cutOff), twice(over)];
  },
  pytorch_half_pixel: (resize) => {
    const [slope, start, divisor] = halfPixel(resize);
    return [slope, mulDims(start, minDim(subDims(resize.to, 1), 1)), divisor];
  },
  align_corners: ({ from, to }) => [subDims(from, 1), 0, maxDim(subDims(to, 1), 1)],
  asymmetric: ({ over, under }) => [under, 0, over],
  tf_half_pixel_for_nn: ({ over, under }) => [twice(under), under, twice(over)],
} satisfies Record<string, (resize: AxisResize) => AffineMap>;

export type Coordinates = keyof typeof LINES | "tf_crop_and_resize";

/** The values of `coordinate_transformation_mode`, the default first. */
export const COORDINATES = [...Object.keys(LINES), "tf_crop_and_resize"] as Coordinates[];

/** Positions in the input, each of which is `pixel + rest / whole`. */
export interface InputPositions {
  readonly pixel: Tensor;
  readonly rest: Tensor;
  readonly whole: Tensor;
  readonly outside?: Tensor;
}

function positionsOnLine(count: Dim, line: AffineMap): InputPositions {
  const [slope, start, whole] = line.map((size) => toTensor("image.resize", size, "int64"));
  const [pixel, rest] = np.divmod(lax.iota("int64", count).mul(slope).add(start), whole);
  return { pixel: cast(pixel, "int32"), rest, whole };
}

function positionsInRegion({ from, to, region = [] }: AxisResize, dtype: DType): InputPositions {
  const [start, end] = region.map((share) => cast(share, dtype));
  const [last, steps] = [from, to].map((size) => toTensor("image.resize", subDims(size, 1), dtype));
  const step = lax.iota(dtype, to);
  const between = start.add(step.div(np.maximum(steps, 1)).mul(end.sub(start)));
  // Use the exact end for the last pixel, so that rounding cannot push it outside.
  const shares = np.where(steps.equal(0), start.add(end).div(2), np.where(step.equal(steps), end, between));
  const at = shares.mul(last);
  const outside = np.logicalOr(at.less(0), at.greater(last));
  return { pixel: cast(at.floor(), "int32"), rest: at.sub(at.floor()), whole: filled([], 1, dtype), outside };
}

/**
 * Returns the input position of each output pixel. A region is computed in the float `dtype`; all other positions are
 * exact.
 */
export const inputPositions = (coordinates: Coordinates, resize: AxisResize, dtype: DType): InputPositions =>
  coordinates === "tf_crop_and_resize"
    ? positionsInRegion(resize, dtype)
    : positionsOnLine(resize.to, LINES[coordinates](resize));
