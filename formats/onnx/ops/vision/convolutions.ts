import { addDims, ceilDivDims, type Dim, floorDivDims, maxDim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { isStatic, range, type Shape } from "../../../../compiler/ir/types.ts";
import { dilatedSize } from "../../../../compiler/ops/primitives/windows.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { channelsLast } from "../../../../library/lax/products/conv-layouts.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import { mayEqual, mayMatch, reshape, reverse, transpose } from "../../../../library/primitives/views.ts";
import { elementCount } from "../../../../runtime/arrays.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { checkShapes, WINDOW_ATTRIBUTES } from "../operands.ts";
import {
  alternate,
  autoPadOf,
  checkRoom,
  listOf,
  padsOf,
  spatialShape,
  toChannelsFirst,
  toChannelsLast,
  windowGeometry,
} from "./spatial.ts";

/** The spatial shape of the weights `w`, which must agree with `kernel_shape` if the node has that. */
export function windowOf(node: OnnxNode, x: Tensor, w: Tensor): Shape {
  checkShapes(node, x.ndim === w.ndim, "an input and weights of one rank", x, w);
  const window = spatialShape(node, w);
  const stated = node.ints("kernel_shape", []);
  checkShapes(node, stated.length === 0 || mayMatch(stated, window), `weights with its kernel_shape, [${stated}]`, w);
  return window;
}

export function withBias(node: OnnxNode, y: Tensor, bias?: Tensor): Tensor {
  if (!bias) return y;
  const features = y.shape[y.ndim - 1];
  checkShapes(node, mayMatch(bias.shape, [features]), `a bias for each of its ${features} features`, bias);
  return y.add(bias);
}

/** The convolution that the attributes of `node` describe, with everything in ONNX's layout. */
export function convolve(node: OnnxNode, x: Tensor, w: Tensor, bias?: Tensor): Tensor {
  const sliding = windowGeometry(node, spatialShape(node, x), windowOf(node, x, w));
  const { strides, dilations, padding } = sliding;
  checkRoom(node, x, sliding, padding);
  const y = lax.convGeneralDilated(toChannelsLast(x), transpose(w, [...range(2, w.ndim), 1, 0]), strides, padding, {
    rhsDilation: dilations,
    dimensionNumbers: channelsLast(x.ndim),
    featureGroupCount: node.int("group", 1),
  });
  return toChannelsFirst(withBias(node, y, bias));
}

/** Depth to space: takes channels laid out as `[groups, ...strides, features]`, and interleaves the strides into space. */
function interleave(phases: Tensor, groups: number, strides: readonly number[], features: Dim): Tensor {
  const rank = strides.length;
  const [batch, ...space] = phases.type.shape.slice(0, -1);
  const order = [0, ...alternate(range(1, rank + 1), range(rank + 2, 2 * rank + 2)), rank + 1, 2 * rank + 2];
  const interleaved = transpose(reshape(phases, [batch, ...space, groups, ...strides, features]), order);
  return reshape(interleaved, [batch, ...space.map((size, i) => mulDims(size, strides[i])), mulDims(groups, features)]);
}

/**
 * A channels-last transposed convolution, before cropping. Output positions that are a stride apart (a phase) use the
 * same taps, so each phase is an ordinary convolution. This computes all the phases as extra output channels of one
 * convolution, and then interleaves them. With stride 2 in one dimension, the even outputs use the taps 0, 2, … and the
 * odd outputs the taps 1, 3, …
 */
function transposedConv(
  x: Tensor,
  w: Tensor,
  groups: number,
  strides: readonly number[],
  dilations: readonly number[],
): Tensor {
  const rank = strides.length;
  const [channels, features, ...window] = w.type.shape;
  // Along a strided axis, the dilation is written into the weights as zeros.
  const gaps = dilations.map((dilation, i) => (strides[i] > 1 ? dilation : 1));
  const rhsDilation = dilations.map((dilation, i) => dilation / gaps[i]);
  const spans = window.map((size, i) => dilatedSize(size, gaps[i]));
  const taps = spans.map((span, i) => ceilDivDims(span, strides[i]));
  const filling = taps.map((count, i) => [0, subDims(mulDims(count, strides[i]), spans[i]), gaps[i] - 1]);
  const groupChannels = floorDivDims(channels, groups);
  const paddedWeights = lax.pad(w, 0, [[0, 0, 0], [0, 0, 0], ...filling]);
  const split = reshape(paddedWeights, [groups, groupChannels, features, ...alternate(taps, strides)]);
  const tapAxes = range(0, rank).map((i) => 3 + 2 * i);
  const phaseAxes = tapAxes.map((axis) => axis + 1);
  const kernel = transpose(reverse(split, tapAxes), [...tapAxes, 1, 0, ...phaseAxes, 2]).reshape([
    ...taps,
    groupChannels,
    -1,
  ]);

  const padding = taps.map((count, i) => Array(2).fill(mulDims(subDims(count, 1), rhsDilation[i])));
  const options = { rhsDilation, dimensionNumbers: channelsLast(x.ndim), featureGroupCount: groups };
  const phases =
    groups === 1 && taps.every((count) => count === 1)
      ? x.matmul(kernel.reshape([groupChannels, -1]))
      : lax.convGeneralDilated(x, kernel, Array(rank).fill(1), padding, options);
  return interleave(phases, groups, strides, features);
}

// A separate convolution per phase costs a kernel each, and needs enough features to fill the columns of a tile.
const SEPARATE_PHASES = { maxPhases: 9, minFeatures: 8, minSaving: 1.5 };

/**
 * Whether `transposedConv` would pad the window with so many zeros that one convolution per phase is faster.
 * That is so for a 3×3 window with stride 2.
 */
function hasUnevenPhases(w: Tensor, groups: number, strides: readonly number[], dilations: readonly number[]): boolean {
  const { shape } = w.type;
  if (!isStatic(shape) || dilations.some((dilation) => dilation !== 1)) return false;
  const [, features, ...window] = shape;
  const filled = window.map((size, i) => Math.ceil(size / strides[i]) * strides[i]);
  return (
    window.every((size, i) => size >= strides[i]) &&
    elementCount(strides) <= SEPARATE_PHASES.maxPhases &&
    groups * features >= SEPARATE_PHASES.minFeatures &&
    elementCount(filled) >= SEPARATE_PHASES.minSaving * elementCount(window)
  );
}

/** Like `transposedConv` for an undilated window, but with one convolution per phase, on only that phase's taps. */
function transposedConvByPhase(x: Tensor, w: Tensor, groups: number, strides: readonly number[]): Tensor {
  const rank = strides.length;
  const [channels, features, ...window] = w.shape as number[];
  const split = reshape(w, [groups, channels / groups, features, ...window]);
  const kernel = transpose(split, [...range(3, rank + 3), 1, 0, 2]).reshape([...window, channels / groups, -1]);
  const convolvePhase = (phase: readonly number[]): Tensor => {
    const taps = kernel.get(...phase.map((offset, i) => `${offset}::${strides[i]}`));
    const padding = window.map((size, i) => [subDims(taps.shape[i], 1), Math.ceil(size / strides[i]) - 1]);
    const options = { dimensionNumbers: channelsLast(x.ndim), featureGroupCount: groups };
    return lax.convGeneralDilated(x, reverse(taps, range(0, rank)), Array(rank).fill(1), padding, options);
  };
  const phases = strides.reduce<number[][]>(
    (before, stride) => before.flatMap((phase) => range(0, stride).map((offset) => [...phase, offset])),
    [[]],
  );
  const joined = np.concatenate(phases.map(convolvePhase), { axis: -1 });
  return interleave(joined, 1, strides, groups * features);
}

/** The `[start, size]` to keep of each axis. `whole` is the shape before cropping, and `same` the shape for SAME padding. */
function cropOf(node: OnnxNode, whole: Shape, same: Shape): Dim[][] {
  const mode = autoPadOf(node);
  const stated = node.ints("output_shape", []);
  if (stated.length === 0 && !mode.startsWith("SAME")) {
    return padsOf(node, whole.length).map(([before, after], i) => [before, subDims(whole[i], before + after)]);
  }
  let sizes = same;
  // Some exporters include the batch and the channels in output_shape.
  if (stated.length === whole.length + 2) sizes = stated.slice(2);
  else if (stated.length > 0) sizes = listOf(node, "output_shape", whole.length, 0);
  return sizes.map((size, i) => {
    const total = maxDim(subDims(whole[i], size), 0);
    return [mode === "SAME_UPPER" ? floorDivDims(total, 2) : ceilDivDims(total, 2), size];
  });
}

const convTranspose: OnnxOp = ([x, w, bias], node) => {
  const space = spatialShape(node, x);
  const window = windowOf(node, x, w);
  const strides = listOf(node, "strides", space.length, 1);
  const dilations = listOf(node, "dilations", space.length, 1);
  const extra = listOf(node, "output_padding", space.length, 0);
  const groups = node.int("group", 1);
  const fits =
    groups > 0 &&
    mayEqual(x.shape[1], w.shape[0]) &&
    mayEqual(w.shape[0], mulDims(floorDivDims(w.shape[0], groups), groups));
  checkShapes(node, fits, `weights for each channel of its input, in ${groups} equal groups`, x, w);

  const y = hasUnevenPhases(w, groups, strides, dilations)
    ? transposedConvByPhase(toChannelsLast(x), w, groups, strides)
    : transposedConv(toChannelsLast(x), w, groups, strides, dilations);
  const whole = space.map((size, i) =>
    addDims(mulDims(subDims(size, 1), strides[i]), addDims(dilatedSize(window[i], dilations[i]), extra[i])),
  );
  const same = space.map((size, i) => mulDims(size, strides[i]));
  const cuts = cropOf(node, whole, same).map(([start, size], i) => [
    subDims(0, start),
    subDims(addDims(start, size), y.shape[i + 1]),
    0,
  ]);
  return toChannelsFirst(withBias(node, lax.pad(y, 0, [[0, 0, 0], ...cuts, [0, 0, 0]]), bias));
};

export const CONVOLUTIONS: OnnxOps = {
  Conv: {
    opsets: [1, 29],
    attributes: [...WINDOW_ATTRIBUTES, "group"],
    requiredInputs: [0, 1],
    run: ([x, w, bias], node) => convolve(node, x, w, bias),
  },
  ConvTranspose: {
    opsets: [1, 29],
    attributes: [...WINDOW_ATTRIBUTES, "group", "output_padding", "output_shape"],
    requiredInputs: [0, 1],
    run: convTranspose,
  },
};
