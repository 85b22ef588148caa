import wasm from "@tensorflow/tfjs-backend-wasm";
import tf from "@tensorflow/tfjs-core";
import { layersOf, mapValues } from "../../workloads/arrays.js";
import { sampleTokens } from "../sampling.js";
import * as models from "./models.js";
import { nextToken } from "./transformer.js";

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

/** With explicit transposes, each product takes the plain matMul kernel, which is the fast one. */
const plainMatMul = (a, b, transposeA, transposeB) =>
  tf.matMul(transposeA ? tf.transpose(a) : a, transposeB ? tf.transpose(b) : b);

function trainingStep({ constants, learningRate }) {
  let params = mapValues(constants, toTensor);
  return {
    run(batch) {
      const [loss, updated] = tf.tidy(() =>
        models.sgdStep(params, mapValues(batch, toTensor), learningRate, plainMatMul),
      );
      tf.dispose(params);
      params = updated;
      return take(loss);
    },
  };
}

function pendulum({ steps, h }) {
  const interval = tf.scalar(h);
  function step([angle, velocity]) {
    const next = tf.sub(velocity, tf.mul(tf.sin(angle), interval));
    return [tf.add(angle, tf.mul(next, interval)), next];
  }
  return {
    run({ start }) {
      let state = Array.from(start.data, (value) => tf.scalar(value));
      for (let done = 0; done < steps; done++) {
        const previous = state;
        state = tf.tidy(() => step(previous));
        tf.dispose(previous);
      }
      return Float32Array.from(state, (value) => take(value)[0]);
    },
  };
}

function transformerToken(data) {
  const params = mapValues(data.constants, toTensor);
  const layers = layersOf(params);
  let cache = [];
  function next(token, position) {
    const [result, updated] = tf.tidy(() => nextToken(params, layers, position ? cache : [], token, position, data));
    tf.dispose(cache);
    cache = updated;
    return take(result)[0];
  }
  return { run: ({ first }) => sampleTokens(first, data.context, next) };
}

export const programs = {
  matmul: eager(models.matmul),
  convolution: eager(models.convolution),
  depthwise: eager(({ x }, { w }, { groups }) => tf.depthwiseConv2d(x, tf.reshape(w, [3, 3, groups, 1]), 1, "same")),
  attention: eager(models.attention),
  softmax: eager(models.softmax),
  layerNorm: eager(models.layerNorm),
  // The wasm backend vectorises sigmoid, but not tanh.
  biasGelu: eager(({ x }, { bias }) => models.gelu(tf.add(x, bias))),
  // No rfft: the wasm backend has no kernel for it.
  sum: eager(({ x }) => tf.sum(x)),
  smallOps: eager(({ x }, { w, b }, { rounds }) => {
    let state = x;
    for (let i = 0; i < rounds; i++) state = tf.mul(tf.tanh(tf.add(tf.matMul(state, w), b)), 0.5);
    return state;
  }),
  trainingStep,
  mlp: eager(models.perceptron),
  pendulum,
  transformerToken,
  transformerRun: transformerToken,
};
