import { defaultDevice, init, jit, numpy as np, tree } from "@jax-js/jax";
import { channelsFirst, mapValues } from "../../workloads/arrays.js";
import { residentRunner } from "../resident.js";
import * as models from "./models.js";

if (!(await init("webgpu")).includes("webgpu")) throw new Error("jax-js could not start its WebGPU backend");
defaultDevice("webgpu");

const gpu = {
  upload: ({ data, shape }) => np.array(data, { shape }),
  read: (array) => array.ref.data(),
  free: (array) => array.dispose(),
};

/** jax-js is lazy, and drops the work for a result that is freed unread. Asking for its buffer submits without waiting. */
function submit(results) {
  for (const array of tree.leaves(results)) array.ref.gpuBufferSync();
  return results;
}

/** A program that jits `f(inputs, constants, data)`. */
const jitted = (f) => (data) => {
  const constants = mapValues(data.constants ?? {}, gpu.upload);
  const call = jit((inputs) => f(inputs, tree.ref(constants), data));
  return residentRunner(gpu, data.calls, (inputs) => submit(call(tree.ref(inputs))));
};

function trainingStep({ calls, constants, learningRate }) {
  const step = jit((params, batch) => models.sgdStep(params, batch, learningRate));
  let params = mapValues(constants, gpu.upload);
  return residentRunner(gpu, calls, (batch) => {
    const [loss, updated] = submit(step(params, tree.ref(batch)));
    params = updated;
    return loss;
  });
}

export const programs = {
  matmul: jitted(models.matmul),
  convolution: channelsFirst(jitted(models.convolution)),
  attention: jitted(models.attention),
  denseGelu: mapValues(models.gelus, (gelu) => jitted(({ x }, { w, bias }) => gelu(models.dense(x, w, bias)))),
  softmax: jitted(models.softmax),
  layerNorm: jitted(models.layerNorm),
  elementwiseChain: jitted(models.elementwiseChain),
  trainingStep,
};
