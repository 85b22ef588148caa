import { productOf } from "../../../../compiler/ir/dim.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { debug, nn, np } from "../../../../library/namespaces.ts";
import { filled } from "../../../../library/primitives/pointwise.ts";
import { checkedBroadcast, pad, reshape } from "../../../../library/primitives/views.ts";
import { broadcastInto } from "../../../imported/broadcasting.ts";
import { tryKnown } from "../../../imported/known.ts";
import type { OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, choiceOf, scalar, unary } from "../operands.ts";

/** Before opset 13, Softmax and its relatives flatten all the axes from `axis` on into one. */
const normalizing =
  (f: (x: Tensor, axis: number) => Tensor): OnnxOp =>
  ([x], node) => {
    const old = node.opset < 13;
    const axis = axisOf(node, x.ndim, old && x.ndim > 1 ? 1 : -1);
    if (x.size === 0) return x;
    if (!old) return f(x, axis);
    return reshape(f(reshape(x, [...x.shape.slice(0, axis), productOf(x.shape.slice(axis))]), axis), x.shape);
  };

function hardmax(x: Tensor, axis: number): Tensor {
  // A symbolic axis may be empty at run time, where argmax would fail. Pad it with an element that never wins.
  const padded = pad("Hardmax", x, filled([], -Infinity, x.dtype), {
    low: x.shape.map(() => 0),
    high: x.shape.map((size, i) => +(i === axis && typeof size !== "number")),
    interior: x.shape.map(() => 0),
  });
  return nn.oneHot(np.argmax(padded, { axis }), x.shape[axis], { axis, dtype: x.dtype });
}

const prelu: OnnxOp = ([x, given], node) => {
  // Before opset 7, a vector holds one slope for each channel.
  const byChannel = node.opset < 7 && given.ndim === 1 && x.ndim > 2;
  const slope = byChannel ? reshape(given, [given.size, ...Array(x.ndim - 2).fill(1)]) : given;
  return np.where(x.less(0), x.mul(checkedBroadcast(node.op, "a slope", broadcastInto(slope, x.shape), x.shape)), x);
};

const shrink: OnnxOp = ([x], node) => {
  const bias = node.float("bias", 0);
  const limit = node.float("lambd", 0.5);
  const wide = x.dtype.includes("float") ? x : x.astype("float64");
  return np.where(wide.less(-limit), wide.add(bias), np.where(wide.greater(limit), wide.sub(bias), 0)).astype(x.dtype);
};

const dropout: OnnxOp = ([x, ratio, training], node) => {
  if (training && tryKnown(training)?.[0] !== 0) {
    const reason = "Dropout in training mode is random, which is not supported. Export the model for inference.";
    const harmless = np.logicalOr(np.logicalNot(scalar(training)), ratio ? scalar(ratio).equal(0) : false);
    const [known] = tryKnown(harmless) ?? [];
    if (known === 0) node.refuse(reason);
    if (known === undefined) debug.assert(harmless, `In the node "${node.name}": ${reason}`);
  }
  return [x, node.hasOutput(1) ? np.ones(x.shape, { dtype: node.opset < 10 ? x.dtype : "bool" }) : undefined];
};

export const ACTIVATIONS: OnnxOps = {
  Celu: { opsets: [12, 27], attributes: ["alpha"], run: ([x], node) => nn.celu(x, { alpha: node.float("alpha", 1) }) },
  Dropout: {
    opsets: [1, 29],
    // These apply only to training mode, which is not supported.
    ignoredAttributes: ["is_test", "ratio", "seed"],
    settingInputs: [1],
    run: dropout,
  },
  Elu: { opsets: [1, 29], attributes: ["alpha"], run: ([x], node) => nn.elu(x, { alpha: node.float("alpha", 1) }) },
  Gelu: {
    opsets: [20, 29],
    attributes: ["approximate"],
    run: ([x], node) => nn.gelu(x, { approximate: choiceOf(node, "approximate", ["none", "tanh"]) === "tanh" }),
  },
  Hardmax: { opsets: [1, 29], attributes: ["axis"], run: normalizing(hardmax) },
  HardSigmoid: {
    opsets: [1, 29],
    attributes: ["alpha", "beta"],
    run: ([x], node) => np.clip(x.mul(node.float("alpha", 0.2)).add(node.float("beta", 0.5)), 0, 1),
  },
  HardSwish: { opsets: [14, 29], run: unary(nn.hardSwish) },
  LeakyRelu: {
    opsets: [1, 29],
    attributes: ["alpha"],
    run: ([x], node) => nn.leakyRelu(x, { negativeSlope: node.float("alpha", 0.01) }),
  },
  LogSoftmax: { opsets: [1, 29], attributes: ["axis"], run: normalizing((x, axis) => nn.logSoftmax(x, { axis })) },
  Mish: { opsets: [18, 29], run: unary(nn.mish) },
  PRelu: { opsets: [1, 29], requiredInputs: [0, 1], run: prelu },
  Relu: { opsets: [1, 29], run: unary(nn.relu) },
  Selu: {
    opsets: [1, 29],
    attributes: ["alpha", "gamma"],
    run: ([x], node) =>
      nn.elu(x, { alpha: node.float("alpha", 1.6732631921768188) }).mul(node.float("gamma", 1.0507010221481323)),
  },
  Shrink: { opsets: [9, 29], attributes: ["bias", "lambd"], run: shrink },
  Sigmoid: { opsets: [1, 29], run: unary(nn.sigmoid) },
  Softmax: { opsets: [1, 29], attributes: ["axis"], run: normalizing((x, axis) => nn.softmax(x, { axis })) },
  Softplus: { opsets: [1, 29], run: unary(nn.softplus) },
  Softsign: { opsets: [1, 29], run: unary(nn.softSign) },
  Swish: {
    opsets: [24, 29],
    attributes: ["alpha"],
    run: ([x], node) => x.mul(nn.sigmoid(x.mul(node.float("alpha", 1)))),
  },
  ThresholdedRelu: {
    // Standard since opset 10, but ONNX Runtime has it in every opset.
    opsets: [1, 29],
    attributes: ["alpha"],
    run: ([x], node) => np.where(x.greater(node.float("alpha", 1)), x, 0),
  },
};
