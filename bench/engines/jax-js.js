import { setFlagsFromString } from "node:v8";
import { defaultDevice, init, jit, lax, nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";
import { channelsFirst, mapValues } from "../workloads/arrays.js";
import { SIGMOID_GELU } from "./gelu.js";

// jax-js has no thread setting: it starts a pool wherever it finds Web Workers.
delete globalThis.Worker;
// It uses relaxed multiply-add where that validates, which before V8 11.4 takes a flag.
const [major, minor] = process.versions.v8.split(".").map(Number);
if (major === 11 && minor < 4) setFlagsFromString("--experimental-wasm-relaxed-simd");

await init("wasm");
defaultDevice("wasm");

// An operation consumes its operands, so nothing here is disposed, and a value that is used again takes `.ref`.
const toArray = ({ data, shape }) => np.array(data, { shape });

/** A program that jits `f(inputs, constants, data)`. */
const jitted = (f) => (data) => {
  const constants = mapValues(data.constants ?? {}, toArray);
  const call = jit((inputs) => f(inputs, tree.ref(constants), data));
  return { run: (inputs) => call(mapValues(inputs, toArray)).dataSync() };
};

const dense = (x, w, b) => np.matmul(x, w).add(b);

function crossEntropy({ w1, b1, w2, b2 }, { x, labels }) {
  const examples = x.shape[0];
  const logits = dense(nn.relu(dense(x, w1, b1)), w2, b2);
  return nn.logSoftmax(logits).mul(labels).sum().div(-examples);
}

function trainingStep({ constants, learningRate }) {
  const step = jit((params, batch) => {
    const [loss, gradients] = valueAndGrad(crossEntropy)(tree.ref(params), batch);
    return [loss, mapValues(params, (param, name) => param.sub(gradients[name].mul(learningRate)))];
  });
  let params = mapValues(constants, toArray);
  return {
    run(batch) {
      const [loss, updated] = step(params, mapValues(batch, toArray));
      params = updated;
      return loss.dataSync();
    },
  };
}

export const programs = {
  matmul: jitted(({ a, b }) => np.matmul(a, b)),
  convolution: channelsFirst(jitted(({ x }, { w }) => lax.convGeneralDilated(x, w, [1, 1], "SAME"))),
  softmax: jitted(({ x }) => nn.softmax(x)),
  layerNorm: jitted(({ x }, { scale, bias }, { epsilon }) => nn.standardize(x, -1, { epsilon }).mul(scale).add(bias)),
  biasGelu: {
    gelu: jitted(({ x }, { bias }) => nn.gelu(x.add(bias))),
    sigmoid: jitted(({ x }, { bias }) => {
      const y = x.add(bias);
      const slope = y.ref.mul(y.ref).mul(SIGMOID_GELU.cubic).add(SIGMOID_GELU.linear);
      return y.ref.mul(nn.sigmoid(y.mul(slope)));
    }),
  },
  sum: jitted(({ x }) => x.sum()),
  trainingStep,
  mlp: jitted(({ x }, { w1, b1, w2, b2, w3, b3 }) => dense(nn.relu(dense(nn.relu(dense(x, w1, b1)), w2, b2)), w3, b3)),
};
