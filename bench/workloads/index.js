import { randomArrays } from "./arrays.js";
import * as reference from "./references.js";

/**
 * @typedef {{ data: Float32Array, shape: number[] }} HostArray
 *
 * @typedef {object} Data  May also hold settings, such as `epsilon`.
 * @property {Record<string, HostArray>[]} calls  Inputs that come from the host on every call, used in rotation.
 * @property {Record<string, HostArray>} [constants]  What an engine may keep, and pack as it likes.
 *
 * @typedef {object} Workload
 * @property {string} name
 * @property {string} program  The key under which each engine implements it.
 * @property {() => Data} create
 * @property {(data: Data) => object[]} reference  The output expected of each of `calls`; see `checkOutput`.
 * @property {number | Record<string, number>} goal  The ratio to reach, or one for each variant of tracefuse; 0 is none.
 * @property {number} [flops]  Floating-point operations in a call.
 * @property {{ of: string, goal: number }} [keepsRate]  The share of another workload's GFLOP/s to keep.
 * @property {number} [tolerance]
 * @property {boolean} [stateful]  A call changes the result of the next, so only the first calls can be checked.
 */

/** A `create` that hands `make` fresh makers of random arrays. */
const seeded = (make) => () => make(randomArrays());
const eachCall = (f) => (data) => data.calls.map((inputs) => f({ ...inputs, ...data.constants }, data));
const times = (length, make) => Array.from({ length }, make);

const matmul = (name, [rows, inner, columns], aims) => ({
  name,
  program: "matmul",
  flops: 2 * rows * inner * columns,
  create: seeded(({ uniform }) => ({ calls: [{ a: uniform([rows, inner]), b: uniform([inner, columns]) }] })),
  reference: eachCall(({ a, b }) => reference.matmul(a, b)),
  ...aims,
});

/** @type {Workload[]} */
export const workloads = [
  matmul("matmul-256", [256, 256, 256], { goal: 1.2 }),
  matmul("matmul-1024", [1024, 1024, 1024], { goal: 1.2 }),
  matmul("matmul-1000x777x513", [1000, 777, 513], { goal: 0, keepsRate: { of: "matmul-1024", goal: 0.8 } }),
  {
    name: "conv-3x3-56x56x64",
    program: "convolution",
    goal: { NHWC: 1.2, NCHW: 1.2 },
    flops: 2 * 56 * 56 * 3 * 3 * 64 * 64,
    create: seeded(({ uniform, weights }) => ({
      calls: [{ x: uniform([1, 56, 56, 64]) }],
      constants: { w: weights([3, 3, 64, 64]) },
    })),
    reference: eachCall(({ x, w }) => reference.convolution(x, w)),
  },
  {
    name: "softmax-512x1024",
    program: "softmax",
    goal: 1.1,
    create: seeded(({ uniform }) => ({ calls: [{ x: uniform([512, 1024], -4) }] })),
    reference: eachCall(({ x }) => reference.softmax(x).data),
  },
  {
    name: "layer-norm-512x768",
    program: "layerNorm",
    goal: 1.5,
    create: seeded(({ uniform }) => ({
      calls: [{ x: uniform([512, 768], -1, 2) }],
      constants: { scale: uniform([768], 0.5, 1.5), bias: uniform([768]) },
      epsilon: 1e-5,
    })),
    reference: eachCall(({ x, ...affine }, { epsilon }) => reference.layerNorm(x, affine, epsilon).data),
  },
  {
    // GELU in its tanh form, which is JAX's default.
    name: "bias-gelu-tanh-1M",
    program: "biasGelu",
    goal: 1.5,
    create: seeded(({ uniform }) => ({
      calls: [{ x: uniform([1024, 1024], -3) }],
      constants: { bias: uniform([1024]) },
    })),
    reference: eachCall(({ x, bias }) => reference.biasGelu(x, bias).data),
  },
  {
    name: "sum-4M",
    program: "sum",
    goal: 1.5,
    // Leaves room for an engine that adds all the values in one float32 chain.
    tolerance: 1e-4,
    create: seeded(({ uniform }) => ({ calls: [{ x: uniform([2 ** 22]) }] })),
    reference: eachCall(({ x }) => [reference.sum(x.data)]),
  },
  {
    // 784-128-10 with relu, mean softmax cross-entropy and SGD. The constants are the initial parameters.
    name: "mnist-training-step",
    program: "trainingStep",
    goal: 1.5,
    stateful: true,
    create: seeded(({ uniform, weights, oneHot }) => ({
      calls: times(4, () => ({ x: uniform([128, 784], 0, 1), labels: oneHot(128, 10) })),
      constants: { w1: weights([784, 128]), b1: uniform([128], -0.1), w2: weights([128, 10]), b2: uniform([10], -0.1) },
      learningRate: 0.05,
    })),
    reference: ({ calls, constants, learningRate }) =>
      reference.trainingLosses(constants, calls, learningRate).map((loss) => [loss]),
  },
  {
    name: "mlp-16-32-32-4",
    program: "mlp",
    goal: { jit: 4, prepare: 20 },
    create: seeded(({ uniform, weights }) => ({
      calls: times(4, () => ({ x: uniform([1, 16]) })),
      constants: {
        w1: weights([16, 32]),
        b1: uniform([32]),
        w2: weights([32, 32]),
        b2: uniform([32]),
        w3: weights([32, 4]),
        b3: uniform([4]),
      },
    })),
    reference: eachCall(({ x, ...params }) => reference.mlp(x, params).data),
  },
];
