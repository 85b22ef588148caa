import { setFlagsFromString } from "node:v8";
import { defaultDevice, init, jit, numpy as np, tree } from "@jax-js/jax";
import { channelsFirst, mapValues } from "../../workloads/arrays.js";
import * as models from "./models.js";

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

function trainingStep({ constants, learningRate }) {
  const step = jit((params, batch) => models.sgdStep(params, batch, learningRate));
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
  matmul: jitted(models.matmul),
  convolution: channelsFirst(jitted(models.convolution)),
  softmax: jitted(models.softmax),
  layerNorm: jitted(models.layerNorm),
  biasGelu: mapValues(models.gelus, (gelu) => jitted(({ x }, { bias }) => gelu(x.add(bias)))),
  sum: jitted(({ x }) => x.sum()),
  trainingStep,
  mlp: jitted(models.perceptron),
};
