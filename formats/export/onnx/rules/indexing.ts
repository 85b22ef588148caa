import { addDims, type Dim, mulDims, productOf, subDims } from "../../../../compiler/ir/dim.ts";
import { axesOf, invertPermutation, omit, pick, type Shape } from "../../../../compiler/ir/types.ts";
import type { OnnxBuilder } from "../builder.ts";
import { isFloating, type Wire } from "../wires.ts";
import { clamp } from "./arithmetic.ts";
import { type Axes, narrowTo, numeric, type Rule, type Rules, withNarrowing } from "./rule.ts";
import { along, padded, tapsOf, unpaired, type WindowSteps } from "./views.ts";

/** Clamps an int32 index to `[0, highest]` and converts it to int64. */
const clamped = (b: OnnxBuilder, position: Wire, highest: Dim): Wire =>
  b.cast(clamp(b, position, 0, b.cast(b.size(highest), "int32")), "int64");

/** The row-major offsets of `positions` in an array of shape `sizes`. */
const flattened = (b: OnnxBuilder, positions: readonly Wire[], sizes: Shape): Wire =>
  positions.reduce((offset, position, i) => b.add(b.mul(offset, b.size(sizes[i])), position));

const toFront = (shape: Shape, axes: Axes): number[] => [...axes, ...omit(axesOf(shape), axes)];

const gather: Rule<{ axes: Axes }> = (b, [x, ...positions], { types: [{ shape }], attributes: { axes } }) => {
  const sizes = pick(shape, axes);
  const moved = b.transpose(x, toFront(shape, axes));
  const rows = axes.length === 1 ? moved : b.reshape(moved, [productOf(sizes), ...omit(shape, axes)]);
  const inside = positions.map((position, i) => clamped(b, position, subDims(sizes[i], 1)));
  return b.op("Gather", [rows, flattened(b, inside, sizes)]);
};

/** Reduces `updates` into `rows` with ScatterElements. ScatterND would be simpler, but its threads race on a repeated row. */
function combineRows(b: OnnxBuilder, rows: Wire, targets: Wire, updates: Wire, shape: Shape, reduction: string): Wire {
  const indices = b.expand(b.reshape(targets, [shape[0], 1]), shape);
  const combined = b.op("ScatterElements", [rows, indices, updates], { reduction });
  if (!isFloating(rows) || reduction === "add" || reduction === "mul") return combined;
  // NaN must win in a min or a max, so a second scatter finds the elements that met one.
  const old = numeric(b, b.op("IsNaN", [rows]));
  const added = numeric(b, b.op("IsNaN", [updates]));
  return b.where(b.eq(b.op("ScatterElements", [old, indices, added], { reduction: "max" }), 1), Number.NaN, combined);
}

/** ONNX does not say which of several updates to one row wins. So find the last one for each row, and gather it. */
function setRows(b: OnnxBuilder, rows: Wire, count: Dim, targets: Wire, updates: Wire, updateCount: Dim): Wire {
  const numbers = b.add(b.range(updateCount), b.size(count));
  const sources = b.op("ScatterElements", [b.range(count), targets, numbers], { reduction: "max" });
  return b.op("Gather", [b.op("Concat", [rows, updates], { axis: 0 }), sources]);
}

/** An update that is out of range goes to an extra row, which is then sliced off. */
const scatter: Rule<{ axes: Axes; combine: string }> = (b, [x, given, ...indices], step) => {
  const { dtype, shape, types, attributes } = step;
  const { axes, combine } = attributes;
  const order = toFront(shape, axes);
  const sizes = pick(shape, axes);
  const count = productOf(sizes);
  const width = productOf(omit(shape, axes));
  const updateCount = productOf(types[2].shape);
  const positions = indices.map((position) => b.cast(position, "int64"));
  const inRange = positions
    .flatMap((position, i) => [b.lt(-1, position), b.lt(position, b.size(sizes[i]))])
    .reduce((p, q) => b.op("And", [p, q]));
  const targets = b.reshape(b.where(inRange, flattened(b, positions, sizes), b.size(count)), [updateCount]);
  const rows = padded(b, b.reshape(b.transpose(x, order), [count, width]), 0, 0, 1, b.scalar(0, x.dtype));
  const updates = b.reshape(given, [updateCount, width]);
  const written =
    combine === "set"
      ? setRows(b, rows, addDims(count, 1), targets, updates, updateCount)
      : narrowTo(b, combineRows(b, rows, targets, updates, [updateCount, width], combine), dtype);
  return b.transpose(b.reshape(b.narrow(written, 0, 0, count), pick(shape, order)), invertPermutation(order));
};

/** Sums the windows along one axis at a time. Each axis is moved to the end once it is done. */
const overlapAdd: Rule<WindowSteps> = (b, [x], { shape, types: [windows], attributes }) => {
  const order = invertPermutation(unpaired(shape.length));
  let sum = b.transpose(x, order);
  let sizes = pick(windows.shape, order);
  for (const [axis, size] of shape.entries()) {
    const [count, window, ...rest] = sizes;
    const matrix = [mulDims(count, window), productOf(rest)];
    sum = b.reshape(sum, matrix);
    if (window !== 1 || attributes.strides[axis] !== 1) {
      const zeros = b.expand(b.scalar(0, x.dtype), matrix.with(0, size));
      sum = combineRows(b, zeros, tapsOf(b, count, window, axis, attributes), sum, matrix, "add");
    }
    sum = b.transpose(sum, [1, 0]);
    sizes = [...rest, size];
  }
  return b.reshape(sum, shape);
};

const dynamicSlice: Rule = (b, [x, ...starts], { shape, types: [whole] }) =>
  shape.reduce((rest: Wire, size, axis) => {
    if (size === whole.shape[axis]) return rest;
    const positions = b.add(b.range(size), clamped(b, starts[axis], subDims(whole.shape[axis], size)));
    return b.op("Gather", [rest, positions], { axis });
  }, x);

const dynamicUpdateSlice: Rule = (b, [x, block, ...starts], { shape, types }) => {
  const outer = types[1].shape.slice(0, types[1].shape.findLastIndex((size, axis) => size !== shape[axis]) + 1);
  if (outer.length === 0) return block;
  const columns = outer.map((size, axis) => {
    const positions = b.add(along(b, [...outer, 1], axis), clamped(b, starts[axis], subDims(shape[axis], size)));
    return b.expand(positions, [...outer, 1]);
  });
  return b.op("ScatterND", [x, b.op("Concat", columns, { axis: outer.length }), block]);
};

/** TopK is stable, but does not order NaN. So NaN sorts as infinity, and a second sort moves it behind the infinities. */
const sort: Rule<{ axis: number }> = (b, inputs, { shape, attributes: { axis } }) => {
  const permuted = (x: Wire, order: Wire): Wire => b.op("GatherElements", [x, order], { axis });
  const orderOf = (keys: Wire): Wire =>
    b.node("TopK", [keys, b.sizes([shape[axis]])], [b.wire(keys.dtype), b.wire("int64")], { axis, largest: 0 })[1];
  const keys = numeric(b, inputs[0]);
  const nans = isFloating(keys) && b.op("IsNaN", [keys]);
  const byValue = orderOf(nans ? b.where(nans, Infinity, keys) : keys);
  const order = nans ? permuted(byValue, orderOf(permuted(numeric(b, nans), byValue))) : byValue;
  return inputs.map((x) => permuted(x, order));
};

export const INDEXING: Rules = {
  gather,
  scatter,
  ...withNarrowing({ overlap_add: overlapAdd }),
  dynamic_slice: dynamicSlice,
  dynamic_update_slice: dynamicUpdateSlice,
  sort,
};
