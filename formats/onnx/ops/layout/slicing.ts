import { ceilDivDims, type Dim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { DTYPES } from "../../../../compiler/ir/dtype.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { axesOf } from "../../../../compiler/ir/types.ts";
import { sizesFromData } from "../../../../library/core/data-sizes.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { wrapPositions } from "../../../../library/indexing/positions.ts";
import { type ResolvedSlice, wrapPosition } from "../../../../library/indexing/slices.ts";
import { debug, lax, np } from "../../../../library/namespaces.ts";
import { reverse, slice } from "../../../../library/primitives/views.ts";
import { knownDifference } from "../../../imported/differences.ts";
import { knownAt, needsBinding, numbersOf, sizesOf, sizeTensor } from "../../../imported/known.ts";
import { splitInto } from "../../../imported/rearranging.ts";
import { isNonNegative, maxSize, minSize } from "../../../imported/size-algebra.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axesIn, axisOf, checkCounts } from "../operands.ts";

/** No axis is longer than this, so a bound of this magnitude means the end of the axis, even for a symbolic size. */
const MAX_AXIS_SIZE = DTYPES.int32.highest as number;

/** Adds the size to a negative `bound`. The result is not clamped yet. */
function wrapBound(bound: Dim, size: Dim): Dim {
  if (typeof bound === "number" && Math.abs(bound) >= MAX_AXIS_SIZE) return bound > 0 ? size : -1;
  return isNonNegative(bound) ? bound : wrapPosition(bound, size);
}

/** The elements that a slice selects. Unlike Python, ONNX clamps a start before the axis to 0 even for a negative step. */
function runOf(size: Dim, start: Dim, end: Dim, step: number): ResolvedSlice {
  if (step === 0) fail("invalid-argument", "The step of a slice cannot be zero.");
  const reversed = step < 0;
  const stride = Math.min(Math.abs(step), MAX_AXIS_SIZE);
  const oriented = (place: Dim): Dim => (reversed ? subDims(subDims(size, 1), place) : place);
  const from = maxSize(oriented(maxSize(wrapBound(start, size), 0)), 0);
  const to = minSize(oriented(wrapBound(end, size)), size);
  return { first: minSize(from, size), count: ceilDivDims(maxSize(subDims(to, from), 0), stride), stride, reversed };
}

/** `runOf`, for bounds that depend on data and are clamped at run time. A `known` start stays static. */
function runFromData(size: Dim, bounds: readonly Tensor[], known: Dim | undefined, step: number): ResolvedSlice {
  const { first, stride, reversed } = runOf(size, known ?? 0, 0, step);
  const length = sizeTensor(size);
  const [start, end] = bounds.map((bound) => np.clip(wrapPositions(toIndex("Slice", bound), size), -1, length));
  const oriented = (place: Tensor): Tensor => (reversed ? length.sub(1).sub(place) : place);
  const from = np.clip(oriented(np.maximum(start, 0)), 0, length);
  const span = np.minimum(oriented(end), length).sub(from);
  const count = np.maximum(np.floorDivide(span.sub(1), stride).add(1), 0);
  const sizes = sizesFromData(known === undefined ? [count, from] : [count], "the length of a slice");
  return { first: sizes[1] ?? first, count: sizes[0], stride, reversed };
}

function sliceRuns(x: Tensor, given: ReadonlyMap<number, ResolvedSlice>): Tensor {
  const runs = x.type.shape.map((count, axis) => given.get(axis) ?? { first: 0, count, stride: 1, reversed: false });
  const backwards = axesOf(x.shape).filter((axis) => runs[axis].reversed);
  const firsts = runs.map(({ first }) => first);
  const counts = runs.map(({ count }) => count);
  const strides = runs.map(({ stride }) => stride);
  return slice(reverse(x, backwards), firsts, counts, strides);
}

/** Slices `count` elements from a start that depends on data. Clamping would change the shape, so it checks instead. */
function dynamicSlice(node: OnnxNode, x: Tensor, axis: number, given: Tensor, count: Dim): Tensor {
  const start = toIndex(node.op, given);
  const size = x.shape[axis];
  const first = wrapPositions(start, size);
  const last = np.where(start.less(0), subDims(subDims(size, count), 1), subDims(size, count));
  const reason = `A compiled slice of ${count} entries cannot reach past an end of its axis. Call the model outside jit.`;
  debug.assert(np.logicalAnd(first.greaterEqual(0), first.lessEqual(last)), `In the node "${node.name}": ${reason}`);
  return lax.dynamicSliceInDim(x, first, count, { axis, allowNegativeIndices: false });
}

const sliceOp: OnnxOp = ([data, starts, ends, axesInput, stepsInput], node) => {
  const startCount = starts?.shape[0] ?? node.ints("starts").length;
  const endCount = ends?.shape[0] ?? node.ints("ends").length;
  const axes = axesIn(node, axesInput, data.ndim) ?? axesOf(data.shape).slice(0, startCount);
  const steps = stepsInput ? numbersOf(stepsInput, "the steps") : axes.map(() => 1);
  checkCounts(axes, { starts: { length: startCount }, ends: { length: endCount }, steps });
  const boundAt = (input: Tensor | undefined, name: string, i: number): Dim =>
    input ? (knownAt(input, i) ?? sizesOf(input, `the ${name}`)[i]) : node.ints(name)[i];
  const runs = new Map<number, ResolvedSlice>();
  let x = data;
  for (const [i, axis] of axes.entries()) {
    // A slice such as `i:i + 1` has a static length, although its start depends on data.
    const length =
      starts && steps[i] === 1 && knownAt(starts, i) === undefined ? knownDifference(starts, ends, i) : undefined;
    const fits =
      length !== undefined && isNonNegative(length) && !isNonNegative(subDims(subDims(length, x.shape[axis]), 1));
    if (fits) x = dynamicSlice(node, x, axis, starts.get(i), length);
    else if (starts && [starts, ends].some((bounds) => needsBinding(bounds) && knownAt(bounds, i) === undefined)) {
      runs.set(axis, runFromData(x.shape[axis], [starts.get(i), ends.get(i)], knownAt(starts, i), steps[i]));
    } else runs.set(axis, runOf(x.shape[axis], boundAt(starts, "starts", i), boundAt(ends, "ends", i), steps[i]));
  }
  return sliceRuns(x, runs);
};

const split: OnnxOp = ([x, given], node) => {
  const axis = axisOf(node, x.ndim, 0);
  const sizes = given ? sizesOf(given, "the sizes of the parts") : node.ints("split", []);
  if (sizes.length > 0) return splitInto(node.op, x, axis, sizes);
  const count = node.int("num_outputs", node.outputCount);
  if (count !== node.outputCount) fail("invalid-model", `It has ${node.outputCount} outputs for ${count} parts.`);
  if (node.opset < 18) return np.split(x, count, { axis });
  const size = x.shape[axis];
  // Every part has the same size, rounded up, until the axis runs out.
  const starts = Array.from({ length: count }, (_, i) => minSize(mulDims(ceilDivDims(size, count), i), size));
  const lengths = starts.map((start, i) => subDims(starts[i + 1] ?? size, start));
  return splitInto(node.op, x, axis, lengths);
};

export const SLICING: OnnxOps = {
  Slice: {
    opsets: [1, 29],
    attributes: ["axes", "ends", "starts"],
    requiredInputs: ({ opset }) => (opset < 10 ? [0] : [0, 1, 2]),
    shapeInputs: [1, 2, 3, 4],
    run: sliceOp,
  },
  Split: { opsets: [1, 29], attributes: ["axis", "num_outputs", "split"], shapeInputs: [1], run: split },
};
