import { attribute } from "../../ir/attributes.ts";
import type { Conditions } from "../../ir/conditions.ts";
import { addDims, type Dim, floorDivDims, mulDims, subDims } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { axesOf, type Shape } from "../../ir/types.ts";
import { addIndex, divideIndex, scaleIndex, subIndex } from "../../loops/index-math.ts";
import type { Emitter } from "../emitter.ts";
import { byParts, primitive } from "../primitive.ts";
import { checkLengths, commonDType, FLOATS, shapeMismatch } from "../rules/operands.ts";
import { allocate, offsetsOf, stridesOf, take } from "../rules/strided.ts";

export interface WindowGeometry {
  readonly window: Shape;
  readonly strides: readonly number[];
  readonly dilation: readonly number[];
}

/** The length that a window of `size` taps covers. */
export const dilatedSize = (size: Dim, dilation: number): Dim => addDims(mulDims(subDims(size, 1), dilation), 1);

/** How many whole windows fit along each axis of `shape`. */
export function windowCounts(op: string, shape: Shape, geometry: WindowGeometry, sizes: Conditions): Dim[] {
  const { window, strides, dilation } = geometry;
  checkLengths(op, shape.length, { window, strides, dilation });
  return shape.map((size, axis) => {
    if (!sizes.atLeast(window[axis], 1)) shapeMismatch(op, "a window that is not empty", [window]);
    const count = addDims(floorDivDims(subDims(size, dilatedSize(window[axis], dilation[axis])), strides[axis]), 1);
    return sizes.atLeast(count, 0) ? count : 0;
  });
}

/** Where each tap of each window lies in an array of `shape`. */
function windowOffsets(shape: readonly number[], windows: readonly number[], geometry: WindowGeometry): Int32Array {
  const scaled = (steps: readonly number[]): number[] => stridesOf(shape).map((stride, axis) => stride * steps[axis]);
  return offsetsOf(windows, [...scaled(geometry.strides), ...scaled(geometry.dilation)]);
}

/**
 * The transpose of `windows` when no two overlap: each window is padded to its stride, and they are laid end to end.
 */
function transposeDisjointWindows(b: Emitter, x: Value, shape: Shape, { window, strides }: WindowGeometry): Value {
  const rank = shape.length;
  const none = shape.map(() => 0);
  const gaps = strides.map((stride, axis) => subDims(stride, window[axis]));
  const padded = b.pad(x, { low: [...none, ...none], high: [...none, ...gaps], interior: [...none, ...none] });
  const order = axesOf(shape).flatMap((axis) => [axis, rank + axis]);
  const paired = b.transpose(padded, order);
  const covered = strides.map((stride, axis) => mulDims(x.type.shape[axis], stride));
  // The tiles may stop short of the end, or pass it, by less than a stride.
  const spare = strides.map((stride, axis) => (covered[axis] === shape[axis] ? 0 : stride - 1));
  return b.slice(b.pad(b.reshape(paired, covered), { low: none, high: spare, interior: none }), none, shape);
}

const geometry = { window: attribute.positives, strides: attribute.positives, dilation: attribute.positives };

/** Extends the geometry to a batch axis, along which a window has size 1. */
const overBatch = ({ window, strides, dilation }: WindowGeometry) => ({
  window: [1, ...window],
  strides: [1, ...strides],
  dilation: [1, ...dilation],
});

/** The sliding windows of the operand, as a view. The result's shape is `[...number of windows, ...window]`. */
export const windows = primitive({
  name: "windows",
  view: true,
  moves: 1,
  complex: byParts,
  arity: 1,
  attributes: geometry,
  infer: ([x], attributes, sizes) => ({
    dtype: x.dtype,
    shape: [...windowCounts("windows", x.shape, attributes, sizes), ...attributes.window],
  }),
  evaluate: ([x], attributes, output) => take(x, windowOffsets(x.shape, output.shape, attributes)),
  jvp: "linear",
  transpose: (b, { types: [{ shape }], attributes, cotangent }) => {
    const { window, strides, dilation } = attributes;
    const areDisjoint = window.every((size, axis) => size <= strides[axis] && dilation[axis] === 1);
    return [
      areDisjoint
        ? transposeDisjointWindows(b, cotangent, shape, attributes)
        : b.op("overlap_add", [cotangent], { ...attributes, shape }),
    ];
  },
  batch: (b, { inputs: [x], attributes }) => {
    const all = b.op("windows", [x], overBatch(attributes));
    return b.reshape(all, all.type.shape.toSpliced(x.type.shape.length, 1));
  },
  lower: ({ attributes: { window, strides, dilation } }) => ({
    kind: "element",
    repeats: [0],
    at: (_, { index, read }) => {
      const source = window.map((_, i) =>
        addIndex(scaleIndex(index[i], strides[i]), scaleIndex(index[window.length + i], dilation[i])),
      );
      return read(0, source);
    },
  }),
});

/** The transpose of `windows`: adds each window back into the place that it came from. */
export const overlapAdd = primitive({
  name: "overlap_add",
  complex: byParts,
  arity: 1,
  attributes: { ...geometry, shape: attribute.sizes },
  infer: ([x], attributes, sizes) => {
    const expected = [...windowCounts("overlap_add", attributes.shape, attributes, sizes), ...attributes.window];
    if (!sizes.sameShape(x.shape, expected))
      shapeMismatch("overlap_add", "the shape of its windows", [x.shape, expected]);
    return { dtype: commonDType("overlap_add", [x], FLOATS), shape: attributes.shape };
  },
  evaluate: ([x], attributes, output) => {
    const result = allocate(output);
    for (const [i, offset] of windowOffsets(output.shape, x.shape, attributes).entries()) result[offset] += x.data[i];
    return result;
  },
  jvp: "linear",
  transpose: (b, { attributes: { window, strides, dilation }, cotangent }) => [
    b.op("windows", [cotangent], { window, strides, dilation }),
  ],
  batch: (b, { inputs: [x], size, attributes }) => {
    const shape = [size, ...attributes.shape];
    const all = b.reshape(x, x.type.shape.toSpliced(shape.length, 0, 1));
    return b.op("overlap_add", [all], { ...overBatch(attributes), shape });
  },
  lower: ({ inputs: [x], attributes: { window, strides, dilation } }) => ({
    kind: "reduce",
    over: window,
    at: (k, { index, inner, read }) => {
      let isCovered = k.constant("bool", 1);
      const windowIndex = index.map((at, axis) => {
        const start = subIndex(at, scaleIndex(inner[axis], dilation[axis]));
        const position = divideIndex(start, strides[axis]);
        const aligned = k.compare("eq", k.index(subIndex(start, scaleIndex(position, strides[axis]))), 0);
        isCovered = k.and(isCovered, k.inRange(start, mulDims(x.shape[axis], strides[axis])));
        if (strides[axis] > 1) isCovered = k.and(isCovered, aligned);
        return position;
      });
      const term = k.where(isCovered, () => read(0, [...windowIndex, ...inner]), 0);
      return k.reduce("add", term);
    },
  }),
});
