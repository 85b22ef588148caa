import { addDims, type Dim, maxDim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { axesOf, range, type Shape } from "../../../../compiler/ir/types.ts";
import type { TypedArray } from "../../../../runtime/arrays.ts";
import type { OnnxBuilder } from "../builder.ts";
import { carrierOf, type Wire } from "../wires.ts";
import type { Axes, Rule, Rules } from "./rule.ts";

export interface WindowSteps {
  readonly strides: Axes;
  readonly dilation: Axes;
}

/** Before the first element of any axis. */
const BEFORE_ALL = -Number.MAX_SAFE_INTEGER;

/** The length that `count` elements cover when they are `step` apart. */
const spanOf = (count: Dim, step: number): Dim =>
  step === 1 ? count : maxDim(subDims(mulDims(count, step), step - 1), 0);

/** The positions 0 to `shape[axis]`, in a shape that broadcasts against `shape`. */
export const along = (b: OnnxBuilder, shape: Shape, axis: number): Wire =>
  b.reshape(b.range(shape[axis]), [shape[axis], ...shape.slice(axis + 1).map(() => 1)]);

export function reversed(b: OnnxBuilder, x: Wire, axes: Axes): Wire {
  const each = (value: number): Wire => b.sizes(axes.map(() => value));
  return axes.length === 0 ? x : b.op("Slice", [x, each(-1), each(BEFORE_ALL), b.sizes(axes), each(-1)]);
}

/** `x` with `fill` before and after one axis. */
export const padded = (b: OnnxBuilder, x: Wire, axis: number, low: Dim, high: Dim, fill: Wire): Wire =>
  b.op("Pad", [x, b.sizes([low, high]), fill, b.sizes([axis])]);

/** Where each tap of each of `count` windows lies along `axis`, as a matrix. */
export const tapsOf = (
  b: OnnxBuilder,
  count: Dim,
  window: Dim,
  axis: number,
  { strides, dilation }: WindowSteps,
): Wire => b.add(b.reshape(b.range(count, strides[axis]), [count, 1]), b.range(window, dilation[axis]));

/** The order that takes `[count, window]` for each of `rank` axes to all counts, then all windows. */
export const unpaired = (rank: number): number[] => [0, 1].flatMap((half) => range(0, rank).map((i) => 2 * i + half));

/** The windows of `x`. `shape` is their counts, and then their sizes. */
export function windowsOf(b: OnnxBuilder, x: Wire, shape: Shape, geometry: WindowSteps): Wire {
  const rank = shape.length / 2;
  const paired = range(0, rank).reduceRight((rest, axis) => {
    if (shape[rank + axis] === 1 && geometry.strides[axis] === 1) return b.op("Unsqueeze", [rest, b.sizes([axis + 1])]);
    return b.op("Gather", [rest, tapsOf(b, shape[axis], shape[rank + axis], axis, geometry)], { axis });
  }, x);
  return b.transpose(paired, unpaired(rank));
}

const constant: Rule<{ data: TypedArray }> = (b, _, { dtype, shape, attributes: { data } }) => {
  if (data.length === 1) return b.expand(b.scalar(data[0], carrierOf(dtype)), shape);
  return b.cast(b.constant({ dtype, shape: shape as number[], data }), carrierOf(dtype));
};

const slice: Rule<{ start: Shape; step: Axes }> = (b, [x], { shape, attributes: { start, step } }) => {
  const end = shape.map((count, axis) => addDims(start[axis], mulDims(count, step[axis])));
  return shape.length === 0 ? x : b.op("Slice", [x, ...[start, end, axesOf(shape), step].map((list) => b.sizes(list))]);
};

const pad: Rule<{ low: Shape; high: Shape; interior: Axes }> = (b, [x, fill], { types, attributes }) => {
  const { low, high, interior } = attributes;
  let spread = x;
  let { shape } = types[0];
  for (const [axis, gap] of interior.entries()) {
    if (gap === 0) continue;
    const spaced = padded(b, b.reshape(spread, shape.toSpliced(axis + 1, 0, 1)), axis + 1, 0, gap, fill);
    const length = spanOf(shape[axis], gap + 1);
    spread = b.narrow(b.reshape(spaced, shape.with(axis, mulDims(shape[axis], gap + 1))), axis, 0, length);
    shape = shape.with(axis, length);
  }
  const widths = [...low, ...high];
  return widths.every((width) => width === 0) ? spread : b.op("Pad", [spread, b.sizes(widths), fill]);
};

const iota: Rule<{ axis: number }> = (b, _, { shape, attributes: { axis } }) =>
  b.expand(b.cast(along(b, shape, axis), "int32"), shape);
const dim: Rule<{ size: Dim }> = (b, _, { attributes: { size } }) => b.cast(b.size(size), "int32");
const transpose: Rule<{ order: Axes }> = (b, [x], { attributes: { order } }) => b.transpose(x, order);
const reverse: Rule<{ axes: Axes }> = (b, [x], { attributes: { axes } }) => reversed(b, x, axes);
const concatenate: Rule<{ axis: number }> = (b, parts, { attributes: { axis } }) => b.op("Concat", parts, { axis });

export const VIEWS: Rules = {
  "arith.constant": constant,
  const: constant,
  iota,
  dim,
  reshape: (b, [x], { shape }) => b.reshape(x, shape),
  broadcast: (b, [x], { shape }) => b.expand(x, shape),
  transpose,
  reverse,
  slice,
  pad,
  windows: (b, [x], { shape, attributes }) => windowsOf(b, x, shape, attributes),
  concatenate,
};
