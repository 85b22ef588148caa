import { addDims, ceilDivDims, type Dim, floorDivDims, mulDims, subDims } from "../../../compiler/ir/dim.ts";
import { DTYPES } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf } from "../../../compiler/ir/types.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { reverse, slice } from "../../../library/core/views.ts";
import { type Run, wrapPosition } from "../../../library/indexing/slices.ts";
import { np } from "../../../library/namespaces.ts";
import { numbersOf, sizesOf } from "../../imported/known.ts";
import { splitInto } from "../../imported/rearranging.ts";
import { isNatural, least, most } from "../../imported/size-algebra.ts";
import type { OnnxOp, OnnxOps } from "./node.ts";
import { axesIn, axisOf, choiceOf, scalar } from "./operands.ts";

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
  const [reversed, stride] = [step < 0, Math.min(Math.abs(step), LONGEST)];
  const oriented = (place: Dim): Dim => (reversed ? subDims(subDims(size, 1), place) : place);
  const from = most(oriented(most(placeOf(start, size), 0)), 0);
  const to = least(oriented(placeOf(end, size)), size);
  return { first: least(from, size), count: ceilDivDims(most(subDims(to, from), 0), stride), stride, reversed };
}

function checkCounts(axes: readonly number[], lists: Record<string, readonly unknown[]>, each = 1): void {
  for (const [name, { length }] of Object.entries(lists)) {
    if (length !== each * axes.length) fail("shape-mismatch", `It has ${length} ${name} for ${axes.length} axes.`);
  }
}

const sliced: OnnxOp = ([x, startsInput, endsInput, axesInput, stepsInput], node) => {
  const starts = startsInput ? sizesOf(startsInput, "the starts") : node.ints("starts");
  const ends = endsInput ? sizesOf(endsInput, "the ends") : node.ints("ends");
  const axes = axesIn(node, axesInput, x.ndim) ?? axesOf(x.shape).slice(0, starts.length);
  const steps = stepsInput ? numbersOf(stepsInput, "the steps") : axes.map(() => 1);
  checkCounts(axes, { starts, ends, steps });
  const runs = x.type.shape.map((size, axis): Run => {
    const i = axes.indexOf(axis);
    return i < 0 ? { first: 0, count: size, stride: 1, reversed: false } : runOf(size, starts[i], ends[i], steps[i]);
  });
  return slice(
    reverse(
      x,
      axes.filter((axis) => runs[axis].reversed),
    ),
    runs.map(({ first }) => first),
    runs.map(({ count }) => count),
    runs.map(({ stride }) => stride),
  );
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

/** The widths before and after each axis. A negative one cuts entries off. */
type Widths = readonly (readonly Dim[])[];

const added = (widths: Widths): Dim[][] => widths.map((pair) => pair.map((width) => most(width, 0)));

function cropped(x: Tensor, widths: Widths): Tensor {
  const cuts = added(widths.map((pair) => pair.map((width) => subDims(0, width))));
  return slice(
    x,
    cuts.map(([before]) => before),
    cuts.map(([before, after], axis) => subDims(x.shape[axis], addDims(before, after))),
  );
}

const pad: OnnxOp = ([x, given, value, axesInput], node) => {
  const pads = given ? sizesOf(given, "the pads") : node.ints("pads");
  const axes = axesIn(node, axesInput, x.ndim) ?? axesOf(x.shape);
  checkCounts(axes, { pads }, 2);
  const widths = x.shape.map((_, axis) => {
    const i = axes.indexOf(axis);
    return i < 0 ? [0, 0] : [pads[i], pads[axes.length + i]];
  });
  const mode = choiceOf(node, "mode", ["constant", "reflect", "edge", "wrap"]);
  if (x.ndim === 0) return x;
  if (mode !== "constant") return np.pad(cropped(x, widths), added(widths), { mode });
  const constantValues = value && value.size !== 0 ? scalar(value) : node.float("value", 0);
  return cropped(np.pad(x, added(widths), { constantValues }), widths);
};

const centerCropPad: OnnxOp = ([x, shape], node) => {
  const sizes = sizesOf(shape, "the shape");
  const axes = axesIn(node, undefined, x.ndim) ?? axesOf(x.shape);
  checkCounts(axes, { sizes });
  const target = x.type.shape.map((size, axis) => sizes[axes.indexOf(axis)] ?? size);
  const excess = (a: Dim, b: Dim): Dim => most(subDims(a, b), 0);
  const widths = target.map((size, axis) => {
    const missing = excess(size, x.shape[axis]);
    return [floorDivDims(missing, 2), ceilDivDims(missing, 2)];
  });
  const starts = target.map((size, axis) => floorDivDims(excess(x.shape[axis], size), 2));
  return slice(np.pad(x, widths), starts, target);
};

export const SLICING: OnnxOps = { CenterCropPad: centerCropPad, Pad: pad, Slice: sliced, Split: split };
