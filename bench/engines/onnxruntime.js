import * as ort from "onnxruntime-web";
import { channelsFirst, mapValues } from "../workloads/arrays.js";
import { SIGMOID_GELU } from "./gelu.js";
import { encodeModel } from "./onnx-model.js";

ort.env.wasm.numThreads = 1;

const toTensor = ({ data, shape }) => new ort.Tensor("float32", data, shape);

const createSession = (signature, build) =>
  ort.InferenceSession.create(encodeModel(signature, build), {
    executionProviders: ["wasm"],
    graphOptimizationLevel: "all",
    // The web build leaves both off unless asked.
    enableCpuMemArena: true,
    enableMemPattern: true,
  });

/** A program that runs the graph whose one output `build(op, values, data)` gives. */
const model = (build) => async (data) => {
  const signature = { inputs: data.calls[0], constants: data.constants };
  const session = await createSession(signature, (op, values) => ({ output: build(op, values, data) }));
  // A tensor only wraps its host array; `session.run` copies it in each time.
  const feeds = new Map(data.calls.map((inputs) => [inputs, mapValues(inputs, toTensor)]));
  return { run: async (inputs) => (await session.run(feeds.get(inputs))).output.data };
};

const hiddenLayer = (op, x, w, b) => op("Relu", [op("Gemm", [x, w, b])]);

/**
 * ONNX Runtime Web does not train, so the backward pass is written out as a graph. Nor can it keep a tensor in wasm
 * memory between runs, so the parameters are copied in and out on each step.
 */
async function trainingStep({ calls: [example], constants, learningRate }) {
  const examples = example.x.shape[0];
  const rate = learningRate / examples;
  const session = await createSession({ inputs: { ...example, ...constants } }, (op, { x, labels, w1, b1, w2, b2 }) => {
    const hidden = hiddenLayer(op, x, w1, b1);
    const logProbabilities = op("LogSoftmax", [op("Gemm", [hidden, w2, b2])]);
    const dLogits = op("Sub", [op("Exp", [logProbabilities]), labels]);
    const dHidden = op("Mul", [op("Gemm", [dLogits, w2], { transB: 1 }), op("Sign", [hidden])]);
    const stepWeights = (w, input, delta) => op("Gemm", [input, delta, w], { transA: 1, alpha: -rate });
    const stepBias = (b, delta) => op("Sub", [b, op("Mul", [op("ReduceSum", [delta, [0]], { keepdims: 0 }), rate])]);
    return {
      loss: op("Div", [op("ReduceSum", [op("Mul", [logProbabilities, labels])], { keepdims: 0 }), -examples]),
      next_w1: stepWeights(w1, x, dHidden),
      next_b1: stepBias(b1, dHidden),
      next_w2: stepWeights(w2, hidden, dLogits),
      next_b2: stepBias(b2, dLogits),
    };
  });
  let params = mapValues(constants, toTensor);
  return {
    async run(batch) {
      const outputs = await session.run({ ...mapValues(batch, toTensor), ...params });
      params = mapValues(params, (_, name) => outputs[`next_${name}`]);
      return outputs.loss.data;
    },
  };
}

export const programs = {
  matmul: model((op, { a, b }) => op("MatMul", [a, b])),
  convolution: channelsFirst(model((op, { x, w }) => op("Conv", [x, w], { pads: [1, 1, 1, 1] }))),
  softmax: model((op, { x }) => op("Softmax", [x])),
  layerNorm: model((op, { x, scale, bias }, { epsilon }) => op("LayerNormalization", [x, scale, bias], { epsilon })),
  biasGelu: {
    FastGelu: model((op, { x, bias }) => op("com.microsoft.FastGelu", [x, bias])),
    Gelu: model((op, { x, bias }) => op("Gelu", [op("Add", [x, bias])], { approximate: "tanh" })),
    sigmoid: model((op, { x, bias }) => {
      const y = op("Add", [x, bias]);
      const slope = op("Add", [op("Mul", [op("Mul", [y, y]), SIGMOID_GELU.cubic]), SIGMOID_GELU.linear]);
      return op("Mul", [y, op("Sigmoid", [op("Mul", [y, slope])])]);
    }),
  },
  sum: model((op, { x }) => op("ReduceSum", [x], { keepdims: 0 })),
  trainingStep,
  mlp: model((op, { x, w1, b1, w2, b2, w3, b3 }) =>
    op("Gemm", [hiddenLayer(op, hiddenLayer(op, x, w1, b1), w2, b2), w3, b3]),
  ),
};
