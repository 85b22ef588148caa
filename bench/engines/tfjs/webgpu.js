import "@tensorflow/tfjs-backend-webgpu";
import tf from "@tensorflow/tfjs-core";
import { mapValues } from "../../workloads/arrays.js";
import { residentRunner } from "../resident.js";
import * as models from "./models.js";

tf.enableProdMode();
if (!(await tf.setBackend("webgpu"))) throw new Error("TensorFlow.js could not start its WebGPU backend");
const backend = tf.backend();

const gpu = {
  // The upload itself happens on first use.
  upload: ({ data, shape }) => tf.tensor(data, shape, "float32"),
  read: (tensor) => tensor.data(),
  free: (tensor) => tensor.dispose(),
  // The backend submits after every 15 dispatches, or on a read. This is what it does then.
  flush() {
    if (!backend.commandEncoder) return;
    backend.endComputePassEncoder();
    backend.submitQueue();
  },
};

/** A program that runs `f(inputs, constants, data)` and frees every tensor that it made but the result. */
const eager = (f) => (data) => {
  const constants = mapValues(data.constants ?? {}, gpu.upload);
  return residentRunner(gpu, data.calls, (inputs) => tf.tidy(() => f(inputs, constants, data)));
};

function trainingStep({ calls, constants, learningRate }) {
  let params = mapValues(constants, gpu.upload);
  return residentRunner(gpu, calls, (batch) => {
    const [loss, updated] = tf.tidy(() => models.sgdStep(params, batch, learningRate));
    tf.dispose(params);
    params = updated;
    return loss;
  });
}

export const programs = {
  matmul: eager(models.matmul),
  convolution: eager(models.convolution),
  attention: eager(models.attention),
  denseGelu: eager(models.denseGelu),
  softmax: eager(models.softmax),
  layerNorm: eager(models.layerNorm),
  elementwiseChain: eager(models.elementwiseChain),
  trainingStep,
};
