import * as ort from "onnxruntime-web";
import { mapValues } from "../../workloads/arrays.js";
import { SIGMOID_GELU } from "../gelu.js";
import { DTYPE, encodeModel } from "./encode.js";
import * as models from "./models.js";
import { sessionPrograms } from "./sessions.js";
import { emptyCache, nextToken } from "./transformer.js";

/** The first session of a process settles its number of threads. */
function openSession(bytes, { threads = 1 } = {}) {
  ort.env.wasm.numThreads ??= threads;
  return ort.InferenceSession.create(bytes, {
    logSeverityLevel: 3,
    executionProviders: ["wasm"],
    graphOptimizationLevel: "all",
    // The web build leaves both off unless asked.
    enableCpuMemArena: true,
    enableMemPattern: true,
  });
}

const createSession = (signature, build) => openSession(encodeModel(signature, build));

const { toTensor, model, programs: common } = sessionPrograms(ort, openSession);

/** ONNX Runtime Web cannot keep a tensor in wasm memory between runs, so each step copies the parameters in and out. */
async function trainingStep({ calls: [example], constants, learningRate }) {
  const build = models.sgdStep(example.x.shape[0], learningRate, {
    logSoftmax: (op, x) => op("LogSoftmax", [x]),
    reluBackward: (op, delta, output) => op("Mul", [delta, op("Sign", [output])]),
  });
  const session = await createSession({ inputs: { ...example, ...constants } }, build);
  let params = mapValues(constants, toTensor);
  return {
    async run(batch) {
      const outputs = await session.run({ ...mapValues(batch, toTensor), ...params });
      params = mapValues(params, (_, name) => outputs[`next_${name}`]);
      return outputs.loss.data;
    },
  };
}

/** One run for each token. As with the parameters above, the cache is copied in and out. */
async function transformerToken(data) {
  const byName = (prefix, values) => Object.fromEntries(values.map((value, i) => [`${prefix}${i}`, value]));
  const index = (value) => ({ data: Int32Array.of(value), shape: [1] });
  const empty = byName("past", emptyCache(data));
  const growing = mapValues(empty, (array) => ({ ...array, shape: array.shape.with(1, undefined) }));
  const signature = { inputs: { token: index(0), position: index(0), ...growing }, constants: data.constants };
  const session = await createSession(signature, (op, values) => {
    const [token, ...cache] = nextToken(op, values, Object.keys(empty), values.token, values.position, data);
    return { next: token, ...byName("next_past", cache) };
  });
  return {
    async run({ first }) {
      const tokens = new Float32Array(data.context);
      let cache = mapValues(empty, toTensor);
      for (let position = 0, token = first.data[0]; position < data.context; position++) {
        const outputs = await session.run({
          token: toTensor(index(token)),
          position: toTensor(index(position)),
          ...cache,
        });
        cache = mapValues(cache, (_, name) => outputs[`next_${name}`]);
        token = Number(outputs.next.data[0]);
        tokens[position] = token;
      }
      return tokens;
    },
  };
}

/** The weights are constants of the loop's body, where they are packed once. */
const transformerLoop = ({ constants, ...data }) =>
  model((op, { first }) => sampleInLoop(op, first, constants, data))(data);

function sampleInLoop(op, first, params, data) {
  const start = op("Reshape", [op("Cast", [first], { to: DTYPE.BigInt64Array }), [1]]);
  const results = op.loop(data.context, [start, ...emptyCache(data)], (op, [token, ...cache], position) => {
    const state = nextToken(op, params, cache, token, position, data);
    return [...state, state[0]];
  });
  return op("Cast", [results.at(-1)], { to: DTYPE.Float32Array });
}

export const programs = {
  ...common,
  softmax: model(models.softmax),
  layerNorm: model(models.layerNorm),
  biasGelu: {
    FastGelu: model((op, { x, bias }) => op("com.microsoft.FastGelu", [x, bias])),
    Gelu: model((op, { x, bias }) => op("Gelu", [op("Add", [x, bias])], { approximate: "tanh" })),
    sigmoid: model((op, { x, bias }) => {
      const y = op("Add", [x, bias]);
      const slope = op("Add", [op("Mul", [op("Mul", [y, y]), SIGMOID_GELU.cubic]), SIGMOID_GELU.linear]);
      return op("Mul", [y, op("Sigmoid", [op("Mul", [y, slope])])]);
    }),
  },
  // Real input has a last axis of 1.
  async rfft({ calls }) {
    const columns = new Map(calls.map((call) => [call, { x: { ...call.x, shape: [...call.x.shape, 1] } }]));
    const { run } = await model((op, { x }) => op("DFT", [x], { onesided: 1 }))({ calls: [...columns.values()] });
    return { run: (call) => run(columns.get(call)) };
  },
  sum: model((op, { x }) => op("ReduceSum", [x], { keepdims: 0 })),
  trainingStep,
  mlp: model(models.perceptron),
  pendulum: model(models.pendulum),
  transformerToken,
  transformerRun: { Loop: transformerLoop, "a run for each token": transformerToken },
};
