// The workloads' mathematics, for both targets. A model is `(inputs, constants, data) => result`.
// An operation consumes its operands, so a value that is used again takes `.ref`.

import { lax, nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";
import { mapValues } from "../../workloads/arrays.js";
import { SIGMOID_GELU } from "../gelu.js";

export const dense = (x, w, b) => np.matmul(x, w).add(b);

export const matmul = ({ a, b }) => np.matmul(a, b);
export const convolution = ({ x }, { w }) => lax.convGeneralDilated(x, w, [1, 1], "SAME");
export const softmax = ({ x }) => nn.softmax(x);
export const layerNorm = ({ x }, { scale, bias }, { epsilon }) =>
  nn.standardize(x, -1, { epsilon }).mul(scale).add(bias);

export const gelus = {
  gelu: (x) => nn.gelu(x),
  sigmoid(x) {
    const slope = x.ref.mul(x.ref).mul(SIGMOID_GELU.cubic).add(SIGMOID_GELU.linear);
    return x.ref.mul(nn.sigmoid(x.mul(slope)));
  },
};

/** The steps of `nn.dotProductAttention`, whose `einsum` needs iterator helpers that Node 20 lacks. */
export const attention = ({ q, k, v }, _, { scale }) =>
  np.matmul(nn.softmax(np.matmul(q, k.transpose([0, 2, 1])).mul(scale)), v);

export const elementwiseChain = ({ a, b, c }) =>
  nn
    .sigmoid(a.ref.mul(b.ref).add(c.ref))
    .mul(np.tanh(a))
    .add(nn.relu(b.sub(c)).mul(0.5));

export const perceptron = ({ x }, { w1, b1, w2, b2, w3, b3 }) =>
  dense(nn.relu(dense(nn.relu(dense(x, w1, b1)), w2, b2)), w3, b3);

function crossEntropy({ w1, b1, w2, b2 }, { x, labels }) {
  const examples = x.shape[0];
  const logits = dense(nn.relu(dense(x, w1, b1)), w2, b2);
  return nn.logSoftmax(logits).mul(labels).sum().div(-examples);
}

/** Returns the loss and the next parameters. */
export function sgdStep(params, batch, learningRate) {
  const [loss, gradients] = valueAndGrad(crossEntropy)(tree.ref(params), batch);
  return [loss, mapValues(params, (param, name) => param.sub(gradients[name].mul(learningRate)))];
}
