import { addDims, ceilDivDims, type Dim, floorDivDims, subDims } from "../../../../compiler/ir/dim.ts";
import { axesOf } from "../../../../compiler/ir/types.ts";
import { currentTrace } from "../../../../library/core/dispatch.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { slice } from "../../../../library/primitives/views.ts";
import { signedSizesOf, sizesOf, specializeOn } from "../../../imported/known.ts";
import { maxSize } from "../../../imported/size-algebra.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { axesIn, checkCounts, choiceOf, scalar } from "../operands.ts";

/** The padding before and after each axis. A negative width crops. */
type PadWidths = readonly (readonly Dim[])[];

const positiveWidths = (widths: PadWidths): Dim[][] => widths.map((pair) => pair.map((width) => maxSize(width, 0)));

function cropped(x: Tensor, widths: PadWidths): Tensor {
  const cuts = positiveWidths(widths.map((pair) => pair.map((width) => subDims(0, width))));
  const starts = cuts.map(([before]) => before);
  const sizes = cuts.map(([before, after], axis) => subDims(x.shape[axis], addDims(before, after)));
  return slice(x, starts, sizes);
}

/** The widths for a mode that pads with the axis's own elements. An empty axis has none, so its widths must be 0. */
function borderOf(size: Dim, widths: Dim[]): Dim[] {
  const total = addDims(widths[0], widths[1]);
  if (typeof total === "number" || specializeOn({ left: size, relation: ">=", right: 1 }, true)) return widths;
  currentTrace()?.require({ left: total, relation: "==", right: 0 });
  return [0, 0];
}

const pad: OnnxOp = ([x, given, value, axesInput], node) => {
  const pads = given ? signedSizesOf(given, "the pads") : node.ints("pads");
  const axes = axesIn(node, axesInput, x.ndim) ?? axesOf(x.shape);
  checkCounts(axes, { pads }, 2);
  const widths = x.shape.map((_, axis) => {
    const i = axes.indexOf(axis);
    return i < 0 ? [0, 0] : [pads[i], pads[axes.length + i]];
  });
  const mode = choiceOf(node, "mode", ["constant", "reflect", "edge", "wrap"]);
  if (x.ndim === 0) return x;
  if (mode !== "constant") {
    const kept = cropped(x, widths);
    const borders = positiveWidths(widths).map((pair, axis) => borderOf(kept.shape[axis], pair));
    return np.pad(kept, borders, { mode });
  }
  const constantValues = value && value.size !== 0 ? scalar(value) : node.float("value", 0);
  return cropped(np.pad(x, positiveWidths(widths), { constantValues }), widths);
};

const centerCropPad: OnnxOp = ([x, shape], node) => {
  const sizes = sizesOf(shape, "the shape");
  const axes = axesIn(node, undefined, x.ndim) ?? axesOf(x.shape);
  checkCounts(axes, { sizes });
  const target = x.type.shape.map((size, axis) => sizes[axes.indexOf(axis)] ?? size);
  const excess = (a: Dim, b: Dim): Dim => maxSize(subDims(a, b), 0);
  const widths = target.map((size, axis) => {
    const missing = excess(size, x.shape[axis]);
    return [floorDivDims(missing, 2), ceilDivDims(missing, 2)];
  });
  const starts = target.map((size, axis) => floorDivDims(excess(x.shape[axis], size), 2));
  return slice(np.pad(x, widths), starts, target);
};

export const PADDING: OnnxOps = {
  CenterCropPad: {
    opsets: [18, 29],
    attributes: ["axes"],
    requiredInputs: [0, 1],
    shapeInputs: [1],
    run: centerCropPad,
  },
  Pad: {
    opsets: [1, 29],
    attributes: ["mode", "pads", "value"],
    requiredInputs: ({ opset }) => (opset < 11 ? [0] : [0, 1]),
    shapeInputs: [1, 3],
    settingInputs: [2],
    run: pad,
  },
};
