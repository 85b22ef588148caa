import type { TensorData } from "../../../runtime/arrays.ts";
import { attribute } from "../../ir/attributes.ts";
import type { Conditions } from "../../ir/conditions.ts";
import { addDims, type Dim, subDims } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { fail } from "../../ir/location.ts";
import { axesOf, formatShape, invertPermutation, omit, pick, type Shape, type TensorType } from "../../ir/types.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import { addIndex, type Index } from "../../loops/index-math.ts";
import type { Emitter } from "../emitter.ts";
import type { LoopPoint } from "../lowering.ts";
import { byParts, primitive } from "../primitive.ts";
import { ensureBatched } from "../rules/batching.ts";
import { checkLengths, commonDType } from "../rules/operands.ts";
import { dot, offsetsOf, place, stridesOf, take } from "../rules/strided.ts";

// `dynamic_slice` and `dynamic_update_slice` take an int32 scalar start for each axis. As in XLA, a start is clamped so
// that the block lies within the tensor.

function checkBlock(op: string, whole: Shape, block: Shape, starts: readonly TensorType[], sizes: Conditions): void {
  checkLengths(op, whole.length, { starts });
  if (starts.some(({ dtype, shape }) => dtype !== "int32" || shape.length > 0)) {
    fail("dtype-mismatch", `${op} needs int32 scalars as its starts.`);
  }
  if (block.length !== whole.length || !whole.every((size, axis) => sizes.atLeast(size, block[axis]))) {
    fail("shape-mismatch", `The block ${formatShape(block)} of ${op} does not fit in ${formatShape(whole)}.`);
  }
}

function blockOffsets(whole: readonly number[], block: readonly number[], starts: readonly TensorData[]): Int32Array {
  const strides = stridesOf(whole);
  const corner = starts.map(({ data }, axis) => Math.min(Math.max(data[0], 0), whole[axis] - block[axis]));
  return offsetsOf(block, strides, dot(strides, corner));
}

/** Where an element of the block lies in the whole. The starts are the operands from `first` on. */
const placeInWhole = (k: ExprBuilder, { index, read }: LoopPoint, whole: Shape, block: Shape, first: number): Index[] =>
  index.map((at, axis) => {
    const slack = subDims(whole[axis], block[axis]);
    return slack === 0 ? at : addIndex(at, k.clampedIndex(read(first + axis, []), addDims(slack, 1)));
  });

/**
 * For batched starts: the indices of a gather or scatter that addresses a different block in each example. That op sees
 * the block's axes permuted by `order`.
 */
function blockPositions(b: Emitter, whole: Shape, block: Shape, starts: readonly Value[], size: Dim) {
  const moving = axesOf(whole).filter((axis) => whole[axis] !== block[axis]);
  const shape = [size, ...pick(block, moving)];
  const positions = moving.map((axis, i) => {
    const highest = b.op("dim", [], { size: subDims(whole[axis], block[axis]) });
    const start = b.broadcast(b.op("max", [b.op("min", [starts[axis], highest]), 0]), [size]);
    return b.add(b.restoreAxes(start, shape, axesOf(shape).slice(1)), b.iota(shape, i + 1));
  });
  const batchedAxes = (axes: readonly number[]): number[] => [0, ...axes.map((axis) => axis + 1)];
  return {
    positions: [b.iota(shape, 0), ...positions],
    axes: batchedAxes(moving),
    order: batchedAxes([...moving, ...omit(axesOf(whole), moving)]),
  };
}

export const dynamicSlice = primitive({
  name: "dynamic_slice",
  view: true,
  moves: 1,
  selects: true,
  complex: byParts,
  arity: { atLeast: 1 },
  attributes: { shape: attribute.sizes },
  infer: ([x, ...starts], { shape }, sizes) => {
    checkBlock("dynamic_slice", x.shape, shape, starts, sizes);
    return { dtype: x.dtype, shape };
  },
  evaluate: ([x, ...starts], _, { shape }) => take(x, blockOffsets(x.shape, shape, starts)),
  jvp: (b, { inputs: [, ...starts], tangents: [tangent], attributes }) =>
    tangent && b.op("dynamic_slice", [tangent, ...starts], attributes),
  transpose: (b, { inputs: [, ...starts], types: [x], cotangent }) => [
    b.op("dynamic_update_slice", [b.zeros(x), cotangent, ...(starts as Value[])]),
  ],
  batch: (b, { inputs: [x, ...starts], batched, size, attributes: { shape } }) => {
    if (!batched.includes(true, 1)) {
      return b.op("dynamic_slice", [x, b.scalar(0, "int32"), ...starts], { shape: [size, ...shape] });
    }
    const whole = x.type.shape.slice(+batched[0]);
    const { positions, axes, order } = blockPositions(b, whole, shape, starts, size);
    if (!batched[0] && axes.length === 1) return b.broadcast(x, [size, ...shape]);
    const blocks = batched[0]
      ? b.op("gather", [x, ...positions], { axes })
      : b.op("gather", [x, ...positions.slice(1)], { axes: axes.slice(1).map((axis) => axis - 1) });
    return b.transpose(blocks, invertPermutation(order));
  },
  lower: ({ inputs: [x], attributes: { shape } }) => ({
    kind: "element",
    repeats: shape.map((_, axis) => axis + 1),
    at: (k, point) => point.read(0, placeInWhole(k, point, x.shape, shape, 1)),
  }),
});

export const dynamicUpdateSlice = primitive({
  name: "dynamic_update_slice",
  moves: 2,
  complex: byParts,
  arity: { atLeast: 2 },
  attributes: {},
  infer: ([x, update, ...starts], _, sizes) => {
    checkBlock("dynamic_update_slice", x.shape, update.shape, starts, sizes);
    return { dtype: commonDType("dynamic_update_slice", [x, update]), shape: x.shape };
  },
  evaluate: ([x, update, ...starts]) => place(x.data.slice(), blockOffsets(x.shape, update.shape, starts), update.data),
  jvp: (b, { inputs: [x, update, ...starts], tangents: [dx, du] }) =>
    b.op("dynamic_update_slice", [dx ?? b.zeros(x.type), du ?? b.zeros(update.type), ...starts]),
  transpose: (b, { inputs: [x, update, ...rest], types: [, block], cotangent }) => {
    const starts = rest as Value[];
    return [
      x ? undefined : b.op("dynamic_update_slice", [cotangent, b.zeros(block), ...starts]),
      update ? undefined : b.op("dynamic_slice", [cotangent, ...starts], { shape: block.shape }),
    ];
  },
  batch: (b, { inputs, batched, size }) => {
    const [x, update, ...starts] = ensureBatched(b, inputs, batched, [true, true], size);
    if (!batched.includes(true, 2)) return b.op("dynamic_update_slice", [x, update, b.scalar(0, "int32"), ...starts]);
    const whole = x.type.shape.slice(1);
    const block = update.type.shape.slice(1);
    const { positions, axes, order } = blockPositions(b, whole, block, starts, size);
    return b.op("scatter", [x, b.transpose(update, order), ...positions], { axes, combine: "set" });
  },
  lower: ({ inputs: [x, { shape }] }) => ({
    kind: "writes",
    base: 0,
    writes: [
      {
        shape,
        at: (k, point) => ({ target: placeInWhole(k, point, x.shape, shape, 2), value: point.read(1, point.index) }),
      },
    ],
  }),
});
