// The workloads' mathematics, for both targets. A model is `(inputs, constants, data) => result`.

import tf from "@tensorflow/tfjs-core";
import { mapValues } from "../../workloads/arrays.js";
import { SIGMOID_GELU } from "../gelu.js";

export const dense = (a, b, bias, activation) => tf.fused.matMul({ a, b, bias, activation });

export const matmul = ({ a, b }) => tf.matMul(a, b);
export const convolution = ({ x }, { w }) => tf.conv2d(x, w, 1, "same");
export const softmax = ({ x }) => tf.softmax(x);

export function layerNorm({ x }, { scale, bias }, { epsilon }) {
  const centred = tf.sub(x, tf.mean(x, -1, true));
  const variance = tf.mean(tf.mul(centred, centred), -1, true);
  return tf.add(tf.mul(tf.mul(centred, tf.rsqrt(tf.add(variance, epsilon))), scale), bias);
}

export function gelu(x) {
  const slope = tf.add(tf.mul(tf.mul(x, x), SIGMOID_GELU.cubic), SIGMOID_GELU.linear);
  return tf.mul(x, tf.sigmoid(tf.mul(x, slope)));
}

export const denseGelu = ({ x }, { w, bias }) => gelu(dense(x, w, bias));

export const attention = ({ q, k, v }, _, { scale }) =>
  tf.matMul(tf.softmax(tf.matMul(tf.mul(q, scale), k, false, true)), v);

export const elementwiseChain = ({ a, b, c }) =>
  tf.add(tf.mul(tf.sigmoid(tf.add(tf.mul(a, b), c)), tf.tanh(a)), tf.mul(tf.relu(tf.sub(b, c)), 0.5));

export const perceptron = ({ x }, { w1, b1, w2, b2, w3, b3 }) =>
  dense(dense(dense(x, w1, b1, "relu"), w2, b2, "relu"), w3, b3);

/** Returns the loss and the next parameters. The backward pass is written out, over a `matMul` like `tf.matMul`. */
export function sgdStep(params, { x, labels }, learningRate, matMul = tf.matMul) {
  const { w1, b1, w2, b2 } = params;
  const examples = x.shape[0];
  const hidden = dense(x, w1, b1, "relu");
  const probabilities = tf.softmax(dense(hidden, w2, b2));
  const dLogits = tf.div(tf.sub(probabilities, labels), examples);
  const dHidden = tf.mul(matMul(dLogits, w2, false, true), tf.step(hidden));
  const loss = tf.neg(tf.mean(tf.log(tf.sum(tf.mul(probabilities, labels), 1))));
  const gradients = {
    w1: matMul(x, dHidden, true, false),
    b1: tf.sum(dHidden, 0),
    w2: matMul(hidden, dLogits, true, false),
    b2: tf.sum(dLogits, 0),
  };
  return [loss, mapValues(params, (param, name) => tf.sub(param, tf.mul(gradients[name], learningRate)))];
}
