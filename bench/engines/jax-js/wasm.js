import { setFlagsFromString } from "node:v8";
import { defaultDevice, init, jit, numpy as np, tree } from "@jax-js/jax";
import { channelsFirst, mapValues } from "../../workloads/arrays.js";
import { sampleTokens } from "../sampling.js";
import * as models from "./models.js";
import * as transformer from "./transformer.js";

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

/** A program that jits `sgdStep(params, batch, data)`, and keeps the parameters from one call to the next. */
const training = (sgdStep) => (data) => {
  const step = jit((params, batch) => sgdStep(params, batch, data));
  let params = mapValues(data.constants, toArray);
  return {
    run(batch) {
      const [loss, updated] = step(params, mapValues(batch, toArray));
      params = updated;
      return loss.dataSync();
    },
  };
};

function transformerToken(data) {
  const params = mapValues(data.constants, toArray);
  const step = jit((cache, token, position) => transformer.nextToken(tree.ref(params), cache, token, position, data));
  let cache = transformer.emptyCache(data);
  function next(token, position) {
    const [result, updated] = step(cache, np.array(Int32Array.of(token)), np.array(Int32Array.of(position)));
    cache = updated;
    return result.dataSync()[0];
  }
  return { run: ({ first }) => sampleTokens(first, data.context, next) };
}

// There is no pendulum: without a compiled loop, 10,000 jitted steps take several seconds.
export const programs = {
  matmul: jitted(models.matmul),
  convolution: channelsFirst(jitted(models.convolution)),
  attention: jitted(models.attention),
  softmax: jitted(models.softmax),
  layerNorm: jitted(models.layerNorm),
  biasGelu: mapValues(models.gelus, (gelu) => jitted(({ x }, { bias }) => gelu(x.add(bias)))),
  rfft: jitted(({ x }) => {
    const { real, imag } = np.fft.rfft(x);
    return np.stack([real, imag], -1);
  }),
  sum: jitted(({ x }) => x.sum()),
  trainingStep: training((params, batch, { learningRate }) => models.sgdStep(params, batch, learningRate)),
  mlp: jitted(models.perceptron),
  transformerStep: training(transformer.sgdStep),
  transformerToken,
  transformerRun: transformerToken,
};
