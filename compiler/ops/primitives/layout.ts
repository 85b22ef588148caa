import { attribute } from "../../ir/attributes.ts";
import { productOf, subDims } from "../../ir/dim.ts";
import { LIMITS } from "../../ir/limits.ts";
import { fail } from "../../ir/location.ts";
import { formatShape, invertPermutation, pick, reshapeGroups, type Shape, sizeOf } from "../../ir/types.ts";
import { flatten, type Index, scaleIndex, unflatten } from "../../loops/index-math.ts";
import { byParts, primitive } from "../primitive.ts";
import { shiftAxes, withExampleRank } from "../rules/batching.ts";
import { broadcastIndex } from "../rules/elementwise.ts";
import { checkAxes, checkLengths } from "../rules/operands.ts";
import { broadcastData, offsetsOf, stridesOf, take } from "../rules/strided.ts";

/**
 * Converts an index into the shape `from` to one into `to`. If the flat position might overflow int32, each independent
 * group of axes is converted separately.
 */
function reshapeIndex(index: readonly Index[], from: Shape, to: Shape): Index[] {
  const size = productOf(from);
  if (typeof size === "number" && size <= LIMITS.count) return unflatten(flatten(index, from), to);
  return reshapeGroups(from, to).flatMap((group) =>
    unflatten(flatten(index.slice(...group.from), from.slice(...group.from)), to.slice(...group.to)),
  );
}

export const reshape = primitive({
  name: "reshape",
  view: true,
  layout: true,
  moves: 1,
  sharesData: true,
  complex: byParts,
  arity: 1,
  attributes: { shape: attribute.sizes },
  infer: ([x], { shape }, sizes) => {
    if (!sizes.equal(sizeOf(x), productOf(shape))) {
      const counts = `${sizeOf(x)} elements against ${productOf(shape)}`;
      fail("shape-mismatch", `Cannot reshape ${formatShape(x.shape)} to ${formatShape(shape)}: ${counts}.`);
    }
    return { dtype: x.dtype, shape };
  },
  evaluate: ([x]) => x.data,
  jvp: "linear",
  transpose: (b, { types: [x], cotangent }) => [b.reshape(cotangent, x.shape)],
  batch: (b, { inputs: [x], size, attributes: { shape } }) => b.reshape(x, [size, ...shape]),
  lower: ({ inputs: [x], output }) => ({
    kind: "element",
    at: (_, { index, read }) => read(0, reshapeIndex(index, output.shape, x.shape)),
  }),
});

/** Axis `i` of the result is axis `order[i]` of the operand. */
export const transpose = primitive({
  name: "transpose",
  view: true,
  layout: true,
  moves: 1,
  complex: byParts,
  arity: 1,
  attributes: { order: attribute.naturals },
  infer: ([x], { order }) => {
    checkLengths("transpose", x.shape.length, { order });
    checkAxes("transpose", order, x.shape);
    return { dtype: x.dtype, shape: pick(x.shape, order) };
  },
  evaluate: ([x], { order }, { shape }) => take(x, offsetsOf(shape, pick(stridesOf(x.shape), order))),
  jvp: "linear",
  transpose: (b, { attributes: { order }, cotangent }) => [b.transpose(cotangent, invertPermutation(order))],
  batch: (b, { inputs: [x], attributes: { order } }) => b.transpose(x, [0, ...shiftAxes(order)]),
  lower: ({ attributes: { order } }) => ({
    kind: "element",
    at: (_, { index, read }) => read(0, pick(index, invertPermutation(order))),
  }),
});

export const broadcast = primitive({
  name: "broadcast",
  view: true,
  layout: true,
  moves: 1,
  complex: byParts,
  arity: 1,
  attributes: { shape: attribute.sizes },
  infer: ([x], { shape }, sizes) => {
    const added = shape.length - x.shape.length;
    if (added < 0 || !x.shape.every((size, axis) => size === 1 || sizes.equal(size, shape[added + axis]))) {
      fail("shape-mismatch", `Cannot broadcast ${formatShape(x.shape)} to ${formatShape(shape)}.`);
    }
    return { dtype: x.dtype, shape };
  },
  evaluate: ([x], _, { shape }) => broadcastData(x, shape),
  jvp: "linear",
  transpose: (b, { types: [x], cotangent }) => [b.unbroadcast(cotangent, x.shape)],
  batch: (b, { inputs: [x], size, attributes: { shape } }) =>
    b.broadcast(withExampleRank(b, x, shape.length), [size, ...shape]),
  lower: ({ inputs: [x], output }) => ({
    kind: "element",
    repeats: sizeOf(x) === sizeOf(output) ? [] : [0],
    at: (_, { index, read }) => read(0, broadcastIndex(index, x.shape)),
  }),
});

export const reverse = primitive({
  name: "reverse",
  view: true,
  layout: true,
  moves: 1,
  complex: byParts,
  arity: 1,
  attributes: { axes: attribute.naturals },
  infer: ([x], { axes }) => {
    checkAxes("reverse", axes, x.shape);
    return x;
  },
  evaluate: ([x], { axes }) => {
    const strides = stridesOf(x.shape);
    const last = axes.reduce((sum, axis) => sum + strides[axis] * (x.shape[axis] - 1), 0);
    const backwards = strides.map((stride, axis) => (axes.includes(axis) ? -stride : stride));
    return take(x, offsetsOf(x.shape, backwards, last));
  },
  jvp: "linear",
  transpose: (b, { attributes, cotangent }) => [b.op("reverse", [cotangent], attributes)],
  batch: (b, { inputs, attributes: { axes } }) => b.op("reverse", inputs, { axes: shiftAxes(axes) }),
  lower: ({ inputs: [{ shape }], attributes: { axes } }) => ({
    kind: "element",
    at: (_, { index, read }) => {
      const source = index.map((at, axis) => (axes.includes(axis) ? scaleIndex(at, -1, subDims(shape[axis], 1)) : at));
      return read(0, source);
    },
  }),
});
