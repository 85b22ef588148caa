import { productOf } from "../../../compiler/ir/dim.ts";
import { isInteger } from "../../../compiler/ir/dtype.ts";
import { checkAxis } from "../../../library/core/arguments.ts";
import { identityOf } from "../../../library/core/reduce.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { narrow } from "../../../library/core/views.ts";
import { lax, nn, np, tf } from "../../../library/namespaces.ts";
import { numbersOf, sizesOf } from "../../imported/known.ts";
import type { Rule, Rules } from "./node.ts";

interface Along {
  readonly axis: number[];
  readonly keepdims: boolean;
}

const reduction =
  (f: (x: Tensor, along: Along) => Tensor): Rule =>
  ([x, axes], node) => {
    const axis = numbersOf(axes).map((given) => checkAxis(node.op, given, x.ndim));
    return f(x, { axis: [...new Set(axis)], keepdims: node.bool("keep_dims", false) });
  };

const sum = (x: Tensor, along: Along): Tensor => np.sum(x, { ...along, dtype: x.dtype });

/** The mean of integers is truncated. */
function mean(x: Tensor, along: Along): Tensor {
  if (!isInteger(x.dtype)) return np.mean(x, along);
  const wide = x.dtype === "int64" || x.dtype.endsWith("32") ? x : x.astype("int32");
  return lax.div(sum(wide, along), productOf(along.axis.map((axis) => x.shape[axis]))).astype(x.dtype);
}

/** An empty axis gives the identity, where NumPy refuses. */
const extreme = (kind: "max" | "min"): Rule =>
  reduction((x, along) =>
    np[kind](
      x,
      along.axis.some((axis) => x.shape[axis] === 0) ? { ...along, initial: identityOf(kind, x.dtype) } : along,
    ),
  );

const position =
  (kind: "argmax" | "argmin"): Rule =>
  ([x, axis], node) =>
    np[kind](x, { axis: numbersOf(axis)[0] }).astype(node.dtype("output_type", "int64"));

const running =
  (kind: "cumsum" | "cumprod", identity: number): Rule =>
  ([x, given], node) => {
    const axis = checkAxis(node.op, numbersOf(given)[0], x.ndim);
    const reverse = node.bool("reverse", false);
    if (!node.bool("exclusive", false)) return lax[kind](x, { axis, reverse });
    const widths = x.shape.map(() => [0, 0, 0]).with(axis, reverse ? [0, 1, 0] : [1, 0, 0]);
    const shifted = narrow(lax.pad(x, identity, widths), axis, reverse ? 1 : 0, x.shape[axis]);
    return lax[kind](shifted, { axis, reverse });
  };

/** The loss of each row, and its gradient. */
function crossEntropy(logits: Tensor, labels: Tensor): Tensor[] {
  return [labels.mul(nn.logSoftmax(logits)).sum({ axis: -1 }).neg(), nn.softmax(logits).sub(labels)];
}

export const REDUCTIONS: Rules = {
  All: reduction(np.all),
  Any: reduction(np.any),
  ArgMax: position("argmax"),
  ArgMin: position("argmin"),
  Cumprod: running("cumprod", 1),
  Cumsum: running("cumsum", 0),
  EditDistance: ([indices, values, shape, trueIndices, trueValues, trueShape], node) =>
    tf.EditDistance(indices, values, sizesOf(shape), trueIndices, trueValues, sizesOf(trueShape), {
      normalize: node.bool("normalize", true),
    }),
  EuclideanNorm: reduction((x, along) =>
    sum(x.mul(np.conj(x)), along)
      .sqrt()
      .astype(x.dtype),
  ),
  L2Loss: ([x]) => x.square().sum().div(2),
  LogSoftmax: ([x]) => nn.logSoftmax(x),
  Max: extreme("max"),
  Mean: reduction(mean),
  Min: extreme("min"),
  Prod: reduction((x, along) => np.prod(x, { ...along, dtype: x.dtype })),
  Softmax: ([x]) => nn.softmax(x),
  SoftmaxCrossEntropyWithLogits: ([logits, labels]) => crossEntropy(logits, labels),
  SparseSoftmaxCrossEntropyWithLogits: ([logits, labels]) => [
    np.takeAlongAxis(nn.logSoftmax(logits), labels.get(":", null), { wrapNegativeIndices: false }).get(":", 0).neg(),
    nn.softmax(logits).sub(nn.oneHot(labels, logits.shape[1], { dtype: logits.dtype })),
  ],
  Sum: reduction(sum),
  TopKV2: ([x, k], node) => {
    const [values, positions] = lax.topK(x, numbersOf(k)[0]);
    return [values, positions.astype(node.dtype("index_type", "int32"))];
  },
};
