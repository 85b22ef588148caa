import { initWebGpu, jit, np, tuneWebGpu } from "../../../dist/library/index.js";
import { mapValues } from "../../workloads/arrays.js";
import { residentRunner } from "../resident.js";
import * as models from "./models.js";

await initWebGpu();

const gpu = {
  upload: ({ data, shape }) => np.array(data, { shape }).to("webgpu"),
  read: (tensor) => tensor.read(),
  free: (tensor) => tensor.dispose(),
  tune: tuneWebGpu,
};

/** A program that jits `f(inputs, constants, data)`. */
const jitted = (f) => (data) => {
  const constants = mapValues(data.constants ?? {}, gpu.upload);
  const call = jit((inputs, constants) => f(inputs, constants, data));
  return residentRunner(gpu, data.calls, (inputs) => call(inputs, constants));
};

function trainingStep({ calls, constants, learningRate }) {
  const step = jit((params, batch) => models.sgdStep(params, batch, learningRate), { donateArgnums: [0] });
  let params = mapValues(constants, gpu.upload);
  return residentRunner(gpu, calls, (batch) => {
    const [loss, updated] = step(params, batch);
    params = updated;
    return loss;
  });
}

export const programs = {
  matmul: jitted(models.matmul),
  convolution: jitted(models.convolution("NHWC", "HWIO", "NHWC")),
  attention: jitted(models.attention),
  denseGelu: jitted(models.denseGelu),
  softmax: jitted(models.softmax),
  layerNorm: jitted(models.layerNorm),
  elementwiseChain: jitted(models.elementwiseChain),
  trainingStep,
};
