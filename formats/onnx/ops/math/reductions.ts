import { subDims } from "../../../../compiler/ir/dim.ts";
import { axesOf } from "../../../../compiler/ir/types.ts";
import { checkAxis } from "../../../../library/core/arguments.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np } from "../../../../library/namespaces.ts";
import { narrow, reverse } from "../../../../library/primitives/views.ts";
import { scalarNumberOf, scalarSizeOf } from "../../../imported/known.ts";
import {
  cumulative,
  extreme,
  inFloats,
  logSum,
  mean,
  norm,
  product,
  type ReduceAxes,
  sum,
} from "../../../imported/reductions.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, listedAxes } from "../operands.ts";

type ReduceFunction = (x: Tensor, along: ReduceAxes) => Tensor;

const reduction =
  (f: ReduceFunction): OnnxOp =>
  ([x, axes], node) => {
    const listed = (listedAxes(node, axes) ?? []).map((axis) => checkAxis(node.op, axis, x.ndim));
    const axis = listed.length > 0 || node.int("noop_with_empty_axes", 0) ? [...new Set(listed)] : axesOf(x.shape);
    return f(x, { axis, keepdims: node.int("keepdims", 1) !== 0 });
  };

const argExtreme =
  (kind: "argmax" | "argmin"): OnnxOp =>
  ([x], node) => {
    const axis = axisOf(node, x.ndim, 0);
    const along = { axis, keepdims: node.int("keepdims", 1) !== 0 };
    if (!node.int("select_last_index", 0)) return np[kind](x, along).astype("int64");
    return np.subtract(subDims(x.shape[axis], 1), np[kind](reverse(x, [axis]), along)).astype("int64");
  };

const cumulativeOp =
  (kind: "cumsum" | "cumprod"): OnnxOp =>
  ([x, axis], node) =>
    cumulative(kind, x, {
      axis: checkAxis(node.op, scalarNumberOf(axis, "the axis"), x.ndim),
      reverse: node.int("reverse", 0) !== 0,
      exclusive: node.int("exclusive", 0) !== 0,
    });

const topK: OnnxOp = ([x, k], node) => {
  const axis = axisOf(node, x.ndim, -1);
  const order = np.argsort(x, { axis, descending: node.int("largest", 1) !== 0, stable: true });
  const positions = narrow(order, axis, 0, k ? scalarSizeOf(k, "k") : node.int("k"));
  return [
    np.takeAlongAxis(x, positions, { axis, mode: "clip", wrapNegativeIndices: false }),
    positions.astype("int64"),
  ];
};

const REDUCTION_ATTRIBUTES = ["axes", "keepdims", "noop_with_empty_axes"];

export const REDUCTIONS: OnnxOps = {
  ArgMax: { opsets: [1, 29], attributes: ["axis", "keepdims", "select_last_index"], run: argExtreme("argmax") },
  ArgMin: { opsets: [1, 29], attributes: ["axis", "keepdims", "select_last_index"], run: argExtreme("argmin") },
  CumProd: {
    opsets: [26, 29],
    attributes: ["exclusive", "reverse"],
    requiredInputs: [0, 1],
    settingInputs: [1],
    run: cumulativeOp("cumprod"),
  },
  CumSum: {
    opsets: [11, 29],
    attributes: ["exclusive", "reverse"],
    requiredInputs: [0, 1],
    settingInputs: [1],
    run: cumulativeOp("cumsum"),
  },
  ReduceL1: {
    opsets: [1, 29],
    attributes: REDUCTION_ATTRIBUTES,
    shapeInputs: [1],
    run: reduction((x, along) => sum(x.abs(), along)),
  },
  ReduceL2: { opsets: [1, 29], attributes: REDUCTION_ATTRIBUTES, shapeInputs: [1], run: reduction(inFloats(norm)) },
  ReduceLogSum: {
    opsets: [1, 27],
    attributes: REDUCTION_ATTRIBUTES,
    shapeInputs: [1],
    run: reduction(inFloats(logSum)),
  },
  ReduceLogSumExp: {
    opsets: [1, 27],
    attributes: REDUCTION_ATTRIBUTES,
    shapeInputs: [1],
    run: reduction(inFloats(nn.logsumexp)),
  },
  ReduceMax: { opsets: [1, 29], attributes: REDUCTION_ATTRIBUTES, shapeInputs: [1], run: reduction(extreme("max")) },
  ReduceMean: { opsets: [1, 29], attributes: REDUCTION_ATTRIBUTES, shapeInputs: [1], run: reduction(mean) },
  ReduceMin: { opsets: [1, 29], attributes: REDUCTION_ATTRIBUTES, shapeInputs: [1], run: reduction(extreme("min")) },
  ReduceProd: { opsets: [1, 29], attributes: REDUCTION_ATTRIBUTES, shapeInputs: [1], run: reduction(product) },
  ReduceSum: { opsets: [1, 29], attributes: REDUCTION_ATTRIBUTES, shapeInputs: [1], run: reduction(sum) },
  ReduceSumSquare: {
    opsets: [1, 29],
    attributes: REDUCTION_ATTRIBUTES,
    shapeInputs: [1],
    run: reduction((x, along) => sum(x.square(), along)),
  },
  TopK: {
    opsets: [1, 29],
    attributes: ["axis", "k", "largest"],
    // The results are always sorted.
    ignoredAttributes: ["sorted"],
    requiredInputs: ({ opset }) => (opset < 10 ? [0] : [0, 1]),
    shapeInputs: [1],
    run: topK,
  },
};
