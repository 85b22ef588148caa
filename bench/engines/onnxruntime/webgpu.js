import * as ort from "onnxruntime-web/webgpu";
import { SOFTWARE } from "../../harness/webgpu/onnxruntime-on-dawn.js";
import { mapValues } from "../../workloads/arrays.js";
import { residentRunner } from "../resident.js";
import { encodeModel } from "./encode.js";
import * as models from "./models.js";

ort.env.wasm.numThreads = 1;

/** Returns a session that leaves its outputs on the GPU, and the means to put its inputs there. */
async function createSession(signature, build) {
  const session = await ort.InferenceSession.create(encodeModel(signature, build), {
    executionProviders: ["webgpu"],
    graphOptimizationLevel: "all",
    preferredOutputLocation: "gpu-buffer",
  });
  const device = await ort.env.webgpu.device;
  const gpu = {
    upload({ data, shape }) {
      const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
      // Its kernels read whole vec4s.
      const buffer = device.createBuffer({ size: 16 * Math.ceil(data.byteLength / 16), usage });
      device.queue.writeBuffer(buffer, 0, data);
      return ort.Tensor.fromGpuBuffer(buffer, { dataType: "float32", dims: shape });
    },
    read: (tensor) => tensor.getData(),
    free: (tensor) => tensor.dispose(),
  };
  return { session, gpu };
}

/** A program that runs the graph whose one output `build(op, values, data)` gives. */
const model = (build) => async (data) => {
  const signature = { inputs: data.calls[0], constants: data.constants };
  const { session, gpu } = await createSession(signature, (op, values) => ({ output: build(op, values, data) }));
  return residentRunner(gpu, data.calls, async (inputs) => (await session.run(inputs)).output);
};

async function trainingStep({ calls, constants, learningRate }) {
  const build = models.sgdStep(calls[0].x.shape[0], learningRate, {
    logSoftmax: (op, x) => op("Log", [op("Softmax", [x])]),
    reluBackward: (op, delta, output) => op("Where", [op("Greater", [output, 0]), delta, 0]),
  });
  const { session, gpu } = await createSession({ inputs: { ...calls[0], ...constants } }, build);
  let params = mapValues(constants, gpu.upload);
  return residentRunner(gpu, calls, async (batch) => {
    const outputs = await session.run({ ...batch, ...params });
    Object.values(params).forEach(gpu.free);
    params = mapValues(params, (_, name) => outputs[`next_${name}`]);
    return outputs.loss;
  });
}

/** ONNX's Conv is channels first and the kernel is channels last: these transposes cancel those that it would add. */
function convolution(op, { x, w }) {
  const transpose = (value, ...perm) => op("Transpose", [value], { perm });
  return transpose(models.convolution(op, { x: transpose(x, 0, 3, 1, 2), w: transpose(w, 3, 2, 0, 1) }), 0, 2, 3, 1);
}

export const programs = {
  matmul: model(models.matmul),
  convolution: model(convolution),
  // On SwiftShader the fused kernel gives a wrong output.
  attention: {
    MatMul: model(models.attention),
    ...(SOFTWARE ? {} : { MultiHeadAttention: model(models.fusedAttention) }),
  },
  denseGelu: {
    FastGelu: model((op, { x, w, bias }) => op("com.microsoft.FastGelu", [op("MatMul", [x, w]), bias])),
    Gemm: model((op, { x, w, bias }) => op("Gelu", [op("Gemm", [x, w, bias])], { approximate: "tanh" })),
  },
  softmax: model(models.softmax),
  layerNorm: model(models.layerNorm),
  elementwiseChain: model(models.elementwiseChain),
  trainingStep,
};
