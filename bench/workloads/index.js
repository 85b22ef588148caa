import { oscillator, pendulum } from "./dynamics.js";
import * as make from "./makers.js";
import * as models from "./onnx-models.js";
import { sampling, transformerStep } from "./transformer.js";

/**
 * @typedef {{ data: Float32Array | Int32Array, shape: number[] }} HostArray
 *
 * @typedef {object} Data  May also hold settings, such as `epsilon`.
 * @property {Record<string, HostArray>[]} calls  Inputs, used in rotation. On wasm every call takes them from the host.
 * @property {Record<string, HostArray>} [constants]  What an engine may keep, and pack as it likes.
 *
 * @typedef {object} Workload
 * @property {string} name
 * @property {string} program  The key under which each engine implements it.
 * @property {string} size  In words, for a report.
 * @property {() => Data} create
 * @property {(data: Data) => object[]} reference  The output expected of each of `calls`; see `checkOutput`.
 * @property {number | Record<string, number>} goal  The ratio to reach, or one for each variant of tracefuse; 0 is none.
 * @property {string[]} [engines]  The engines that it runs on, if not all that implement it.
 * @property {Record<string, (number | string)[]>} [symbolic]  The shapes of a whole model's inputs, with named sizes.
 * @property {Baseline} [baseline]  A further goal, against something other than the fastest peer.
 * @property {number} [repeats]  How many times a call does the thing whose time is reported.
 * @property {number} [flops]  Floating-point operations in a call.
 * @property {{ of: string, goal: number }} [keepsRate]  The share of another workload's GFLOP/s to keep.
 * @property {number} [tolerance]
 * @property {boolean} [stateful]  A call changes the result of the next, so only the first calls can be checked.
 *
 * @typedef {object} Baseline
 * @property {string} engine
 * @property {string} [variant]
 * @property {number} goal  The ratio to reach: the baseline's time over tracefuse's.
 */

/** The goals are higher where V8 has relaxed SIMD, with its multiply-add. */
const byNode = (node20, later) => (parseInt(process.versions.node, 10) <= 20 ? node20 : later);

/** For the geometric mean of the ratios of all `MODELS`. */
export const MEAN_GOAL = byNode(1.6, 2);

/** @type {Workload[]} */
export const MODELS = [
  { name: "model-ocr-detector", ...models.detector },
  { name: "model-ocr-recogniser", ...models.recogniser },
  { name: "model-ocr-classifier", ...models.classifier },
  { name: "model-silero", ...models.silero },
  { name: "model-mobilenet-v2", ...models.mobileNet },
  { name: "model-minilm-float32", ...models.miniLm },
  { name: "model-minilm-int8", ...models.quantizedMiniLm },
].map((model) => ({ ...model, goal: byNode(1.2, 1.3), engines: ["tracefuse", "onnxruntime", "native"] }));

/** @type {Workload[]} */
const THREADED = MODELS.filter(({ name }) => /detector|minilm/.test(name)).map((model) => ({
  ...model,
  goal: byNode(1.6, 2),
  engines: [...model.engines, "processes"],
  baseline: { engine: "processes", goal: 0.85 },
}));

/** @type {Workload[]} */
const WASM = [
  { name: "matmul-256", ...make.matmul(256, 256, 256), goal: 1.25 },
  { name: "matmul-1024", ...make.matmul(1024, 1024, 1024), goal: byNode(1.25, 1.8) },
  { name: "matmul-1000x777x513", ...make.matmul(1000, 777, 513), goal: 0, keepsRate: { of: "matmul-1024", goal: 0.8 } },
  { name: "conv-3x3-56x56x64", ...make.convolution(56, 64), goal: { NHWC: byNode(1.5, 2), NCHW: byNode(1.5, 2) } },
  { name: "depthwise-3x3-112x112x32", ...make.depthwise(112, 32), goal: { NHWC: 1.25, NCHW: 1.25 } },
  { name: "attention-12x256x64", ...make.attention(12, 256, 64), goal: byNode(1.5, 2) },
  { name: "softmax-512x1024", ...make.softmax(512, 1024), goal: 1.25 },
  { name: "layer-norm-512x768", ...make.layerNorm(512, 768), goal: 1.5 },
  { name: "bias-gelu-tanh-1M", ...make.biasGelu(1024, 1024), goal: 1.5 },
  { name: "sum-4M", ...make.sum(2 ** 22), goal: 1.5 },
  { name: "sort-1M", ...make.sort(1_000_000), goal: 0, baseline: { engine: "javascript", goal: 1 } },
  { name: "sort-10M", ...make.sort(10_000_000), goal: 0, baseline: { engine: "javascript", goal: 1 } },
  { name: "rfft-256x1024", ...make.rfft(256, 1024), goal: 2 },
  {
    name: "rfft-256x10240",
    ...make.rfft(256, 10_240),
    goal: 0,
    keepsRate: { of: "rfft-256x1024", goal: 0.7 },
    // At this length ONNX Runtime is less accurate than the check allows.
    engines: ["tracefuse", "jax-js"],
  },
  { name: "eager-op", ...make.smallOps(20), goal: 0, baseline: { engine: "tfjs", goal: 1 / 2 } },
  { name: "mnist-training-step", ...make.trainingStep(128), goal: 1.5 },
  { name: "mlp-16-32-32-4", ...make.mlp(), goal: { jit: 4, prepare: 20 } },
  { name: "oscillator-gradient", ...oscillator(1000), goal: 0, baseline: { engine: "javascript", goal: 1 / 8 } },
  { name: "pendulum", ...pendulum(10_000), goal: 100, baseline: { engine: "javascript", goal: 1 } },
  { name: "transformer-training-step", ...transformerStep(8), goal: 2 },
  { name: "transformer-token", ...sampling("transformerToken"), goal: 10 },
  { name: "transformer-token-in-loop", ...sampling("transformerRun"), goal: 10 },
  {
    name: "per-example-gradients",
    ...make.gradientNorms(128),
    goal: { vmap: 0 },
    baseline: { engine: "tracefuse", variant: "by hand", goal: 1 / 2 },
  },
  ...MODELS,
];

/** `full` is the size for a real GPU, and `small` for a software adapter, which manages about 0.1 GFLOP/s. */
const WEBGPU = [
  { name: "matmul", maker: make.matmul, full: [2048, 2048, 2048], small: [256, 256, 256], goal: 1 },
  { name: "conv-3x3", maker: make.convolution, full: [112, 128], small: [28, 32], goal: 1 },
  { name: "attention", maker: make.attention, full: [12, 256, 64], small: [4, 64, 64], goal: 1 },
  { name: "matmul-bias-gelu", maker: make.denseGelu, full: [1024, 768, 3072], small: [128, 128, 256], goal: 2 },
  { name: "softmax", maker: make.softmax, full: [4096, 1024], small: [64, 1024], goal: 0 },
  { name: "layer-norm", maker: make.layerNorm, full: [4096, 768], small: [64, 768], goal: 0 },
  { name: "elementwise-chain", maker: make.elementwiseChain, full: [2048, 2048], small: [256, 256], goal: 2 },
  { name: "mnist-training-step", maker: make.trainingStep, full: [128], small: [32], goal: 0 },
];

// WGSL allows `exp`, `tanh` and division several times the error that they have on a CPU.
const WEBGPU_TOLERANCE = 1e-4;

/** @returns {Workload[]} */
export function workloadsFor({ target, small = false, threads = 1 }) {
  if (target === "wasm") return threads > 1 ? THREADED : WASM;
  return WEBGPU.map(({ name, maker, goal, ...sizes }) => ({
    name,
    ...maker(...(small ? sizes.small : sizes.full)),
    goal,
    tolerance: WEBGPU_TOLERANCE,
  }));
}
