import type { TensorData, TypedArray } from "../../../runtime/arrays.ts";
import { attribute } from "../../ir/attributes.ts";
import { addDims, type Dim, estimateDim, floorDivDims, mulDims, productOf, subDims } from "../../ir/dim.ts";
import { isFloat } from "../../ir/dtype.ts";
import { asBigInt64 } from "../../ir/elements.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { axesOf, range, type Shape } from "../../ir/types.ts";
import { addIndex, scaleIndex } from "../../loops/index-math.ts";
import type { Emitter } from "../emitter.ts";
import { primitive, type SingleJvpInput, type Tangent } from "../primitive.ts";
import { moveAxis } from "../rules/batching.ts";
import { commonDType, NUMBERS, shapeMismatch } from "../rules/operands.ts";
import { allocate, offsetsOf, stridesOf } from "../rules/strided.ts";
import { batchConv, batchMatmul } from "./contraction-batching.ts";
import { spanOf } from "./slicing.ts";
import { dilatedSize, windowCounts } from "./windows.ts";

/** One factor of a sum of products: its strides along the result's axes, and along those that are summed. */
interface StridedFactor {
  readonly tensor: TensorData;
  readonly outer: readonly number[];
  readonly inner: readonly number[];
}

/**
 * The reference evaluator of `matmul` and `conv`: for each element of `shape`, the sum of `x * y` over the axes `over`.
 */
function sumOfProducts(
  shape: readonly number[],
  over: readonly number[],
  x: StridedFactor,
  y: StridedFactor,
): TypedArray {
  const xStarts = offsetsOf(shape, x.outer);
  const yStarts = offsetsOf(shape, y.outer);
  const xSteps = offsetsOf(over, x.inner);
  const ySteps = offsetsOf(over, y.inner);
  const left = x.tensor.data;
  const right = y.tensor.data;
  const { dtype } = x.tensor;
  if (dtype === "int64") {
    const p = asBigInt64(left);
    const q = asBigInt64(right);
    const result = allocate({ dtype, shape });
    for (let i = 0; i < result.length; i++) {
      for (const [j, step] of xSteps.entries())
        asBigInt64(result)[i] += p[xStarts[i] + step] * q[yStarts[i] + ySteps[j]];
    }
    return result;
  }
  const float = isFloat(dtype);
  return allocate({ dtype, shape }).map((_, i) => {
    let total = 0;
    for (let j = 0; j < xSteps.length; j++) {
      const p = left[xStarts[i] + xSteps[j]];
      const q = right[yStarts[i] + ySteps[j]];
      total = float ? total + p * q : (total + Math.imul(p, q)) | 0;
    }
    return total;
  });
}

/** The product rule. */
const bilinear =
  (kind: OpKind) =>
  (b: Emitter, { inputs: [x, y], tangents: [dx, dy], attributes }: SingleJvpInput<object>): Tangent =>
    b.sumTangents([dx && b.op(kind, [dx, y], { ...attributes }), dy && b.op(kind, [x, dy], { ...attributes })]);

function swapLastTwo(b: Emitter, x: Value): Value {
  const rank = x.type.shape.length;
  return moveAxis(b, x, rank - 1, rank - 2);
}

/** `[...batch, m, k]` times `[...batch, k, n]`. */
export const matmul = primitive({
  name: "matmul",
  product: true,
  arity: 2,
  attributes: {},
  infer: ([x, y], _, sizes) => {
    const shapes = [x.shape, y.shape];
    const rank = x.shape.length;
    if (rank < 2 || y.shape.length !== rank) shapeMismatch("matmul", "two or more axes, as many in each", shapes);
    if (!sizes.equal(x.shape[rank - 1], y.shape[rank - 2])) shapeMismatch("matmul", "the inner sizes to agree", shapes);
    if (!sizes.sameShape(x.shape.slice(0, -2), y.shape.slice(0, -2))) {
      shapeMismatch("matmul", "the batch sizes to agree", shapes);
    }
    return { dtype: commonDType("matmul", [x, y], NUMBERS), shape: x.shape.with(-1, y.shape[rank - 1]) };
  },
  evaluate: ([x, y], _, { shape }) =>
    sumOfProducts(
      shape,
      x.shape.slice(-1),
      { tensor: x, outer: stridesOf(x.shape).with(-1, 0), inner: [1] },
      { tensor: y, outer: stridesOf(y.shape).with(-2, 0), inner: y.shape.slice(-1) },
    ),
  jvp: bilinear("matmul"),
  transpose: (b, { inputs: [x, y], cotangent }) => [
    y && b.op("matmul", [cotangent, swapLastTwo(b, y)]),
    x && b.op("matmul", [swapLastTwo(b, x), cotangent]),
  ],
  batch: batchMatmul,
  lower: ({ inputs: [x], output }) => ({
    kind: "contraction",
    shape: output.shape,
    over: x.shape.slice(-1),
    factors: ({ index, inner: [k], read }) => [read(0, index.with(-1, k)), read(1, index.with(-2, k))],
  }),
});

// A convolution sets `shortRuns`, which asks fusion to materialize its padded input, if it passes these three
// thresholds.
//
// With fewer channels than this, as in an RGB image, testing for padding at each tap costs more than the
// multiplications.
const SHORT_RUN = 8;
// With fewer windows in an image than this, that cost does not justify an extra kernel and buffer.
const MANY_WINDOWS = 2048;
// With at most this many features, the fastest schedule makes its own copy of the input anyway.
const FEW_FEATURES = 4;

export type ConvAttributes = { strides: readonly number[]; dilation: readonly number[]; groups: number };

const spatial = <T>(axes: readonly T[]): T[] => axes.slice(1, -1);
const last = <T>(axes: readonly T[]): T => axes[axes.length - 1];

/** `shape` with its last axis split into groups. */
const grouped = (shape: Shape, groups: number): Dim[] => [
  ...shape.slice(0, -1),
  groups,
  floorDivDims(last(shape), groups),
];

/** The input's cotangent: the output's cotangent, dilated by the strides and convolved with the flipped kernel. */
function inputCotangent(b: Emitter, cotangent: Value, w: Value, shape: Shape, conv: ConvAttributes): Value {
  const { strides, dilation, groups } = conv;
  const window = w.type.shape.slice(0, -2);
  const counts = spatial(cotangent.type.shape);
  const dilated = b.pad(cotangent, {
    low: [0, ...window.map((size, i) => subDims(dilatedSize(size, dilation[i]), 1)), 0],
    high: [0, ...spatial(shape).map((size, i) => subDims(size, spanOf(counts[i], strides[i]))), 0],
    interior: [0, ...strides.map((stride) => stride - 1), 0],
  });
  const n = window.length;
  const split = b.reshape(b.op("reverse", [w], { axes: axesOf(window) }), grouped(w.type.shape, groups));
  const swapped = b.transpose(split, [...axesOf(window), n + 2, n + 1, n]);
  const kernel = b.reshape(swapped, [...window, last(split.type.shape), last(shape)]);
  return b.op("conv", [dilated, kernel], { strides: strides.map(() => 1), dilation, groups });
}

/**
 * The kernel's cotangent: a convolution with the batch and channel axes swapped, and with strides and dilation swapped.
 */
function kernelCotangent(b: Emitter, cotangent: Value, x: Value, shape: Shape, conv: ConvAttributes): Value {
  const { strides, dilation, groups } = conv;
  const n = strides.length;
  const counts = spatial(cotangent.type.shape);
  if (counts.includes(0)) return b.zeros({ dtype: x.type.dtype, shape });
  const [batch] = x.type.shape;
  const used = counts.map((count, i) =>
    addDims(mulDims(subDims(count, 1), strides[i]), dilatedSize(shape[i], dilation[i])),
  );
  const read = b.slice(x, new Array(n + 2).fill(0), [batch, ...used, last(x.type.shape)]);
  const byChannel = b.transpose(b.reshape(read, grouped(read.type.shape, groups)), [n + 2, ...range(1, n + 2), 0]);
  const images = b.reshape(byChannel, [shape[n], ...used, mulDims(groups, batch)]);
  const batchInside = [...range(1, n + 1), 0, n + 1];
  const result = b.op("conv", [images, b.transpose(cotangent, batchInside)], {
    strides: dilation,
    dilation: strides,
    groups,
  });
  return b.transpose(result, batchInside);
}

/**
 * `[batch, ...space, channels]` convolved with `[...window, channels / groups, features]`. Other layouts, padding and
 * input dilation are views around it, which fuse into its kernel.
 */
export const conv = primitive<ConvAttributes>({
  name: "conv",
  product: true,
  arity: 2,
  attributes: { strides: attribute.positives, dilation: attribute.positives, groups: attribute.positive },
  infer: ([x, w], { strides, dilation, groups }, sizes) => {
    const shapes = [x.shape, w.shape];
    const rank = x.shape.length;
    if (rank < 2 || w.shape.length !== rank) shapeMismatch("conv", "an input and a kernel of one rank", shapes);
    if (!sizes.equal(last(x.shape), mulDims(w.shape[rank - 2], groups))) {
      const channels = `${w.shape[rank - 2]}${groups > 1 ? ` in each of ${groups} groups` : ""}`;
      shapeMismatch("conv", `the input's ${last(x.shape)} channels to be the kernel's ${channels}`, shapes);
    }
    if (!sizes.equal(last(w.shape), mulDims(floorDivDims(last(w.shape), groups), groups))) {
      shapeMismatch("conv", `the kernel's ${last(w.shape)} features to divide into ${groups} groups`, shapes);
    }
    const counts = windowCounts("conv", spatial(x.shape), { window: w.shape.slice(0, -2), strides, dilation }, sizes);
    return { dtype: commonDType("conv", [x, w], NUMBERS), shape: [x.shape[0], ...counts, last(w.shape)] };
  },
  evaluate: ([x, w], { strides, dilation, groups }, output) => {
    const shape = grouped(output.shape, groups) as number[];
    const xStrides = stridesOf(x.shape);
    const scaled = (steps: readonly number[]): number[] => spatial(xStrides).map((stride, i) => stride * steps[i]);
    return sumOfProducts(
      shape,
      w.shape.slice(0, -1),
      {
        tensor: x,
        outer: [xStrides[0], ...scaled(strides), last(x.shape) / groups, 0],
        inner: [...scaled(dilation), 1],
      },
      { tensor: w, outer: [0, ...strides.map(() => 0), last(shape), 1], inner: stridesOf(w.shape).slice(0, -1) },
    );
  },
  jvp: bilinear("conv"),
  transpose: (b, { inputs: [x, w], types, attributes, cotangent }) => [
    w && inputCotangent(b, cotangent, w, types[0].shape, attributes),
    x && kernelCotangent(b, cotangent, x, types[1].shape, attributes),
  ],
  batch: batchConv,
  lower: ({ inputs: [, w], output, attributes: { strides, dilation, groups } }) => {
    const shape = grouped(output.shape, groups);
    const over = w.shape.slice(0, -1);
    return {
      kind: "contraction",
      shape,
      over,
      depthwise: groups > 1 && last(over) === 1,
      shortRuns:
        groups === 1 &&
        estimateDim(last(w.shape)) > FEW_FEATURES &&
        estimateDim(productOf(spatial(output.shape))) >= MANY_WINDOWS &&
        estimateDim(last(over)) < SHORT_RUN &&
        over.slice(0, -1).some((taps) => taps !== 1),
      factors: ({ index, inner, read }) => {
        const [group, feature] = index.slice(-2);
        const taps = strides.map((stride, i) =>
          addIndex(scaleIndex(index[i + 1], stride), scaleIndex(inner[i], dilation[i])),
        );
        return [
          read(0, [index[0], ...taps, addIndex(scaleIndex(group, last(over)), last(inner))]),
          read(1, [...inner, addIndex(scaleIndex(group, last(shape)), feature)]),
        ];
      },
    };
  },
});
