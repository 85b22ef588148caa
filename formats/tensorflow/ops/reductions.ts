import { checkAxis } from "../../../library/core/arguments.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { lax, nn, np, tf } from "../../../library/namespaces.ts";
import { checkedIndices } from "../../imported/indices.ts";
import { numbersOf, scalarNumberOf, sizesOf } from "../../imported/known.ts";
import { cumulative, extreme, inFloats, mean, norm, product, type ReduceAxes, sum } from "../../imported/reductions.ts";
import type { TfOp, TfOps } from "./node.ts";

const reduction =
  (f: (x: Tensor, along: ReduceAxes) => Tensor): TfOp =>
  ([x, axes], node) => {
    const axis = numbersOf(axes).map((given) => checkAxis(node.op, given, x.ndim));
    return f(x, { axis: [...new Set(axis)], keepdims: node.bool("keep_dims", false) });
  };

const argExtreme =
  (kind: "argmax" | "argmin"): TfOp =>
  ([x, axis], node) =>
    np[kind](x, { axis: scalarNumberOf(axis, "the axis") }).astype(node.dtype("output_type", "int64"));

const cumulativeOp =
  (kind: "cumsum" | "cumprod"): TfOp =>
  ([x, axis], node) =>
    cumulative(kind, x, {
      axis: checkAxis(node.op, scalarNumberOf(axis, "the axis"), x.ndim),
      reverse: node.bool("reverse", false),
      exclusive: node.bool("exclusive", false),
    });

/** The loss of each row, and its gradient. */
function crossEntropy(logits: Tensor, labels: Tensor): Tensor[] {
  return [labels.mul(nn.logSoftmax(logits)).sum({ axis: -1 }).neg(), nn.softmax(logits).sub(labels)];
}

const sparseCrossEntropy: TfOp = ([logits, given], node) => {
  const labels = checkedIndices(node, given, logits.shape[1]);
  return [
    np.takeAlongAxis(nn.logSoftmax(logits), labels.get(":", null), { wrapNegativeIndices: false }).get(":", 0).neg(),
    nn.softmax(logits).sub(nn.oneHot(labels, logits.shape[1], { dtype: logits.dtype })),
  ];
};

export const REDUCTIONS: TfOps = {
  All: reduction(np.all),
  Any: reduction(np.any),
  ArgMax: argExtreme("argmax"),
  ArgMin: argExtreme("argmin"),
  Cumprod: cumulativeOp("cumprod"),
  Cumsum: cumulativeOp("cumsum"),
  EditDistance: ([indices, values, shape, trueIndices, trueValues, trueShape], node) =>
    tf.EditDistance(indices, values, sizesOf(shape), trueIndices, trueValues, sizesOf(trueShape), {
      normalize: node.bool("normalize", true),
    }),
  EuclideanNorm: reduction(inFloats(norm)),
  L2Loss: ([x]) => x.square().sum().div(2),
  LogSoftmax: ([x]) => nn.logSoftmax(x),
  Max: reduction(extreme("max")),
  Mean: reduction(mean),
  Min: reduction(extreme("min")),
  Prod: reduction(product),
  Softmax: ([x]) => nn.softmax(x),
  SoftmaxCrossEntropyWithLogits: ([logits, labels]) => crossEntropy(logits, labels),
  SparseSoftmaxCrossEntropyWithLogits: sparseCrossEntropy,
  Sum: reduction(sum),
  TopKV2: ([x, k], node) => {
    const [values, positions] = lax.topK(x, scalarNumberOf(k, "k"));
    return [values, positions.astype(node.dtype("index_type", "int32"))];
  },
};
