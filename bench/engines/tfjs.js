import wasm from "@tensorflow/tfjs-backend-wasm";
import tf from "@tensorflow/tfjs-core";
import { mapValues } from "../workloads/arrays.js";
import { SIGMOID_GELU } from "./gelu.js";

tf.enableProdMode();
wasm.setThreadsCount(1);
if (!(await tf.setBackend("wasm"))) throw new Error("TensorFlow.js could not start its wasm backend");
if (!tf.env().getBool("WASM_HAS_SIMD_SUPPORT")) throw new Error("TensorFlow.js started without SIMD");

const toTensor = ({ data, shape }) => tf.tensor(data, shape, "float32");

/** Reads a tensor and frees it. Never inside `tf.tidy`, which searches what it returns, element by element. */
function take(tensor) {
  const output = tensor.dataSync();
  tensor.dispose();
  return output;
}

/** A program that runs `f(inputs, constants, data)` and frees every tensor that it made. */
const eager = (f) => (data) => {
  const constants = mapValues(data.constants ?? {}, toTensor);
  return { run: (inputs) => take(tf.tidy(() => f(mapValues(inputs, toTensor), constants, data))) };
};

const dense = (a, b, bias, activation) => tf.fused.matMul({ a, b, bias, activation });

/** The backward pass is written out, with explicit transposes so that each product takes the plain matMul kernel. */
function lossAndGradients({ w1, b1, w2, b2 }, { x, labels }) {
  const examples = x.shape[0];
  const hidden = dense(x, w1, b1, "relu");
  const probabilities = tf.softmax(dense(hidden, w2, b2));
  const dLogits = tf.div(tf.sub(probabilities, labels), examples);
  const dHidden = tf.mul(tf.matMul(dLogits, tf.transpose(w2)), tf.step(hidden));
  return {
    loss: tf.neg(tf.mean(tf.log(tf.sum(tf.mul(probabilities, labels), 1)))),
    gradients: {
      w1: tf.matMul(tf.transpose(x), dHidden),
      b1: tf.sum(dHidden, 0),
      w2: tf.matMul(tf.transpose(hidden), dLogits),
      b2: tf.sum(dLogits, 0),
    },
  };
}

function trainingStep({ constants, learningRate }) {
  let params = mapValues(constants, toTensor);
  return {
    run(batch) {
      const [loss, updated] = tf.tidy(() => {
        const { loss, gradients } = lossAndGradients(params, mapValues(batch, toTensor));
        return [loss, mapValues(params, (param, name) => tf.sub(param, tf.mul(gradients[name], learningRate)))];
      });
      tf.dispose(params);
      params = updated;
      return take(loss);
    },
  };
}

export const programs = {
  matmul: eager(({ a, b }) => tf.matMul(a, b)),
  convolution: eager(({ x }, { w }) => tf.conv2d(x, w, 1, "same")),
  softmax: eager(({ x }) => tf.softmax(x)),
  layerNorm: eager(({ x }, { scale, bias }, { epsilon }) => {
    const centred = tf.sub(x, tf.mean(x, -1, true));
    const variance = tf.mean(tf.mul(centred, centred), -1, true);
    return tf.add(tf.mul(tf.mul(centred, tf.rsqrt(tf.add(variance, epsilon))), scale), bias);
  }),
  // The wasm backend vectorises sigmoid, but not tanh.
  biasGelu: eager(({ x }, { bias }) => {
    const y = tf.add(x, bias);
    const slope = tf.add(tf.mul(tf.mul(y, y), SIGMOID_GELU.cubic), SIGMOID_GELU.linear);
    return tf.mul(y, tf.sigmoid(tf.mul(y, slope)));
  }),
  sum: eager(({ x }) => tf.sum(x)),
  trainingStep,
  mlp: eager(({ x }, { w1, b1, w2, b2, w3, b3 }) => dense(dense(dense(x, w1, b1, "relu"), w2, b2, "relu"), w3, b3)),
};
