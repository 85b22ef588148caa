import { ceilDivDims, type Dim, mulDims, subDims } from "../../../../compiler/ir/dim.ts";
import { DTYPES } from "../../../../compiler/ir/dtype.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { axesOf } from "../../../../compiler/ir/types.ts";
import { sizesFromData } from "../../../../library/core/data-sizes.ts";
import { toIndex } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { wrapPositions } from "../../../../library/indexing/positions.ts";
import { type Run, wrapPosition } from "../../../../library/indexing/slices.ts";
import { debug, lax, np } from "../../../../library/namespaces.ts";
import { reverse, slice } from "../../../../library/primitives/views.ts";
import { knownGap } from "../../../imported/gaps.ts";
import { knownAt, needsBinding, numbersOf, sizesOf, sizeTensor } from "../../../imported/known.ts";
import { splitInto } from "../../../imported/rearranging.ts";
import { isNatural, least, most } from "../../../imported/size-algebra.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axesIn, axisOf, checkCounts } from "../operands.ts";

/** No axis is longer, so a bound that is this far out means an end, also of a symbolic size. */
const LONGEST = DTYPES.int32.highest as number;

/** `bound` counted from the front, and not yet clamped. */
function placeOf(bound: Dim, size: Dim): Dim {
  if (typeof bound === "number" && Math.abs(bound) >= LONGEST) return bound > 0 ? size : -1;
  return isNatural(bound) ? bound : wrapPosition(bound, size);
}

/** Unlike Python, ONNX clamps a start that lies before the axis to its first entry, also when it steps backwards. */
function runOf(size: Dim, start: Dim, end: Dim, step: number): Run {
  if (step === 0) fail("invalid-argument", "The step of a slice cannot be zero.");
  const reversed = step < 0;
  const stride = Math.min(Math.abs(step), LONGEST);
  const oriented = (place: Dim): Dim => (reversed ? subDims(subDims(size, 1), place) : place);
  const from = most(oriented(most(placeOf(start, size), 0)), 0);
  const to = least(oriented(placeOf(end, size)), size);
  return { first: least(from, size), count: ceilDivDims(most(subDims(to, from), 0), stride), stride, reversed };
}

/** `runOf`, for bounds that depend on data. The program clamps them. A start that is `known` stays so. */
function runFromData(size: Dim, bounds: readonly Tensor[], known: Dim | undefined, step: number): Run {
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

function sliceRuns(x: Tensor, given: ReadonlyMap<number, Run>): Tensor {
  const runs = x.type.shape.map((count, axis) => given.get(axis) ?? { first: 0, count, stride: 1, reversed: false });
  const backwards = axesOf(x.shape).filter((axis) => runs[axis].reversed);
  const firsts = runs.map(({ first }) => first);
  const counts = runs.map(({ count }) => count);
  return slice(
    reverse(x, backwards),
    firsts,
    counts,
    runs.map(({ stride }) => stride),
  );
}

/** `count` entries from a `start` that depends on data. Clamping would change the shape, so they must all exist. */
function windowAt(node: OnnxNode, x: Tensor, axis: number, given: Tensor, count: Dim): Tensor {
  const start = toIndex(node.op, given);
  const size = x.shape[axis];
  const first = wrapPositions(start, size);
  const last = np.where(start.less(0), subDims(subDims(size, count), 1), subDims(size, count));
  const reason = `A compiled slice of ${count} entries cannot reach past an end of its axis. Call the model outside jit.`;
  debug.assert(np.logicalAnd(first.greaterEqual(0), first.lessEqual(last)), `In the node "${node.name}": ${reason}`);
  return lax.dynamicSliceInDim(x, first, count, { axis, allowNegativeIndices: false });
}

const sliced: OnnxOp = ([data, starts, ends, axesInput, stepsInput], node) => {
  const bounds = [starts, ends].map((input, i) => input?.shape[0] ?? node.ints(i ? "ends" : "starts").length);
  const axes = axesIn(node, axesInput, data.ndim) ?? axesOf(data.shape).slice(0, bounds[0]);
  const steps = stepsInput ? numbersOf(stepsInput, "the steps") : axes.map(() => 1);
  checkCounts(axes, { starts: { length: bounds[0] }, ends: { length: bounds[1] }, steps });
  const boundAt = (input: Tensor | undefined, name: string, i: number): Dim =>
    input ? (knownAt(input, i) ?? sizesOf(input, `the ${name}`)[i]) : node.ints(name)[i];
  const runs = new Map<number, Run>();
  let x = data;
  for (const [i, axis] of axes.entries()) {
    const gap = starts && steps[i] === 1 && knownAt(starts, i) === undefined ? knownGap(starts, ends, i) : undefined;
    const fits = gap !== undefined && isNatural(gap) && !isNatural(subDims(subDims(gap, x.shape[axis]), 1));
    if (fits) x = windowAt(node, x, axis, starts.get(i), gap);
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
  const ends = Array.from({ length: count + 1 }, (_, i) => least(mulDims(ceilDivDims(size, count), i), size));
  return splitInto(
    node.op,
    x,
    axis,
    ends
      .with(count, size)
      .slice(1)
      .map((end, i) => subDims(end, ends[i])),
  );
};

export const SLICING: OnnxOps = {
  Slice: {
    opsets: [1, 29],
    attributes: ["axes", "ends", "starts"],
    requiredInputs: ({ opset }) => (opset < 10 ? [0] : [0, 1, 2]),
    shapeInputs: [1, 2, 3, 4],
    run: sliced,
  },
  Split: { opsets: [1, 29], attributes: ["axis", "num_outputs", "split"], shapeInputs: [1], run: split },
};
