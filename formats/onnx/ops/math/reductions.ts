import { subDims } from "../../../../compiler/ir/dim.ts";
import { axesOf } from "../../../../compiler/ir/types.ts";
import { checkAxis } from "../../../../library/core/arguments.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np } from "../../../../library/namespaces.ts";
import { narrow, reverse } from "../../../../library/primitives/views.ts";
import { loneNumber, loneSize } from "../../../imported/known.ts";
import {
  type Along,
  extreme,
  inFloats,
  logSum,
  mean,
  norm,
  product,
  runningTotals,
  sum,
} from "../../../imported/reductions.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, listedAxes } from "../operands.ts";

type Reducer = (x: Tensor, along: Along) => Tensor;

const reduction =
  (f: Reducer): OnnxOp =>
  ([x, axes], node) => {
    const listed = (listedAxes(node, axes) ?? []).map((axis) => checkAxis(node.op, axis, x.ndim));
    const axis = listed.length > 0 || node.int("noop_with_empty_axes", 0) ? [...new Set(listed)] : axesOf(x.shape);
    return f(x, { axis, keepdims: node.int("keepdims", 1) !== 0 });
  };

const position =
  (kind: "argmax" | "argmin"): OnnxOp =>
  ([x], node) => {
    const axis = axisOf(node, x.ndim, 0);
    const along = { axis, keepdims: node.int("keepdims", 1) !== 0 };
    if (!node.int("select_last_index", 0)) return np[kind](x, along).astype("int64");
    return np.subtract(subDims(x.shape[axis], 1), np[kind](reverse(x, [axis]), along)).astype("int64");
  };

const running =
  (kind: "cumsum" | "cumprod"): OnnxOp =>
  ([x, axis], node) =>
    runningTotals(kind, x, {
      axis: checkAxis(node.op, loneNumber(axis, "the axis"), x.ndim),
      reverse: node.int("reverse", 0) !== 0,
      exclusive: node.int("exclusive", 0) !== 0,
    });

const topK: OnnxOp = ([x, k], node) => {
  const axis = axisOf(node, x.ndim, -1);
  const order = np.argsort(x, { axis, descending: node.int("largest", 1) !== 0, stable: true });
  const positions = narrow(order, axis, 0, k ? loneSize(k, "k") : node.int("k"));
  return [
    np.takeAlongAxis(x, positions, { axis, mode: "clip", wrapNegativeIndices: false }),
    positions.astype("int64"),
  ];
};

export const REDUCTIONS: OnnxOps = {
  ArgMax: position("argmax"),
  ArgMin: position("argmin"),
  CumProd: running("cumprod"),
  CumSum: running("cumsum"),
  ReduceL1: reduction((x, along) => sum(x.abs(), along)),
  ReduceL2: reduction(inFloats(norm)),
  ReduceLogSum: reduction(inFloats(logSum)),
  ReduceLogSumExp: reduction(inFloats(nn.logsumexp)),
  ReduceMax: reduction(extreme("max")),
  ReduceMean: reduction(mean),
  ReduceMin: reduction(extreme("min")),
  ReduceProd: reduction(product),
  ReduceSum: reduction(sum),
  ReduceSumSquare: reduction((x, along) => sum(x.square(), along)),
  TopK: topK,
};
