// The workloads' mathematics, for both targets. A model is `(inputs, constants, data) => result`.

import { grad, lax, nn, valueAndGrad, vmap } from "../../../dist/library/index.js";
import { mapValues } from "../../workloads/arrays.js";

const dense = (x, w, b) => x.matmul(w).add(b);

export const matmul = ({ a, b }) => a.matmul(b);
export const softmax = ({ x }) => nn.softmax(x);
export const layerNorm = ({ x }, { scale, bias }, { epsilon }) => nn.layerNorm(x, { scale, bias, epsilon });
export const biasGelu = ({ x }, { bias }) => nn.gelu(x.add(bias));
export const denseGelu = ({ x }, { w, bias }) => nn.gelu(dense(x, w, bias));

export function convolution(...dimensionNumbers) {
  return ({ x }, { w }, { groups }) =>
    lax.convGeneralDilated(x, w, [1, 1], "SAME", { dimensionNumbers, featureGroupCount: groups });
}

/** The function takes [batch, tokens, heads, depth], so each head is a batch entry of its own. */
export function attention({ q, k, v }) {
  const [heads, tokens, depth] = q.shape;
  return nn.dotProductAttention(...[q, k, v].map((x) => x.reshape([heads, tokens, 1, depth])));
}

export const elementwiseChain = ({ a, b, c }) =>
  nn
    .sigmoid(a.mul(b).add(c))
    .mul(a.tanh())
    .add(nn.relu(b.sub(c)).mul(0.5));

export const perceptron = ({ x }, { w1, b1, w2, b2, w3, b3 }) =>
  dense(nn.relu(dense(nn.relu(dense(x, w1, b1)), w2, b2)), w3, b3);

function crossEntropy({ w1, b1, w2, b2 }, { x, labels }) {
  const logits = dense(nn.relu(dense(x, w1, b1)), w2, b2);
  return nn.logSoftmax(logits).mul(labels).sum().div(-x.shape[0]);
}

/** Returns the loss and the next parameters. */
export function sgdStep(params, batch, learningRate) {
  const [loss, gradients] = valueAndGrad(crossEntropy)(params, batch);
  return [loss, mapValues(params, (param, name) => param.sub(gradients[name].mul(learningRate)))];
}

/** The norm of each example's gradient, from gradients whose first axis is the example. */
const normsOf = (gradients) =>
  Object.values(gradients)
    .map((gradient) => gradient.square().sum([...gradient.shape.keys()].slice(1)))
    .reduce((total, squares) => total.add(squares))
    .sqrt();

export function gradientNormsByVmap(batch, params) {
  const loss = ({ w1, b1, w2, b2 }, { x, labels }) =>
    nn
      .logSoftmax(dense(nn.relu(dense(x, w1, b1)), w2, b2))
      .mul(labels)
      .sum()
      .neg();
  return normsOf(vmap(grad(loss), { inAxes: [null, 0] })(params, batch));
}

export function gradientNormsByHand({ x, labels }, { w1, b1, w2, b2 }) {
  const outer = (input, delta) => input.get(":", ":", null).mul(delta.get(":", null, ":"));
  const hidden = nn.relu(dense(x, w1, b1));
  const dLogits = nn.softmax(dense(hidden, w2, b2)).sub(labels);
  const dHidden = dLogits.matmul(w2.T).mul(hidden.greater(0));
  return normsOf({ w1: outer(x, dHidden), b1: dHidden, w2: outer(hidden, dLogits), b2: dLogits });
}
