// Each maker gives a workload of some size, short of its name and goal.

import { randomArrays } from "./arrays.js";
import * as reference from "./references.js";

/** A `create` that hands `make` fresh makers of random arrays. */
const seeded = (make) => () => make(randomArrays());
const eachCall = (f) => (data) => data.calls.map((inputs) => f({ ...inputs, ...data.constants }, data));
const times = (length, make) => Array.from({ length }, make);

export const matmul = (rows, inner, columns) => ({
  program: "matmul",
  size: `${rows}×${inner}×${columns}`,
  flops: 2 * rows * inner * columns,
  create: seeded(({ uniform }) => ({ calls: [{ a: uniform([rows, inner]), b: uniform([inner, columns]) }] })),
  reference: eachCall(({ a, b }) => reference.matmul(a, b)),
});

/** 3×3 over one square image, with as many channels out as in. */
export const convolution = (side, channels) => ({
  program: "convolution",
  size: `${side}×${side}, ${channels} → ${channels}`,
  flops: 2 * side * side * 3 * 3 * channels * channels,
  create: seeded(({ uniform, weights }) => ({
    calls: [{ x: uniform([1, side, side, channels]) }],
    constants: { w: weights([3, 3, channels, channels]) },
  })),
  reference: eachCall(({ x, w }) => reference.convolution(x, w)),
});

/** 3×3 over each channel of one square image by itself. */
export const depthwise = (side, channels) => ({
  program: "depthwise",
  size: `${side}×${side}×${channels}`,
  flops: 2 * side * side * 3 * 3 * channels,
  create: seeded(({ uniform }) => ({
    calls: [{ x: uniform([1, side, side, channels]) }],
    constants: { w: uniform([3, 3, 1, channels]) },
    groups: channels,
  })),
  reference: eachCall(({ x, w }) => reference.convolution(x, w)),
});

export const attention = (heads, tokens, depth) => ({
  program: "attention",
  size: `${heads}×${tokens}×${depth}`,
  flops: 4 * heads * tokens * tokens * depth,
  create: seeded(({ uniform }) => {
    const [q, k, v] = times(3, () => uniform([heads, tokens, depth], -2));
    return { calls: [{ q, k, v }], scale: 1 / Math.sqrt(depth) };
  }),
  reference: eachCall(reference.attention),
});

export const softmax = (rows, columns) => ({
  program: "softmax",
  size: `${rows}×${columns}`,
  create: seeded(({ uniform }) => ({ calls: [{ x: uniform([rows, columns], -4) }] })),
  reference: eachCall(({ x }) => reference.softmax(x).data),
});

export const layerNorm = (rows, columns) => ({
  program: "layerNorm",
  size: `${rows}×${columns}`,
  create: seeded(({ uniform }) => ({
    calls: [{ x: uniform([rows, columns], -1, 2) }],
    constants: { scale: uniform([columns], 0.5, 1.5), bias: uniform([columns]) },
    epsilon: 1e-5,
  })),
  reference: eachCall(({ x, ...affine }, { epsilon }) => reference.layerNorm(x, affine, epsilon).data),
});

/** GELU in its tanh form, which is JAX's default. */
export const biasGelu = (rows, columns) => ({
  program: "biasGelu",
  size: `${rows}×${columns}`,
  create: seeded(({ uniform }) => ({
    calls: [{ x: uniform([rows, columns], -3) }],
    constants: { bias: uniform([columns]) },
  })),
  reference: eachCall(({ x, bias }) => reference.biasGelu(x, bias).data),
});

/** A matmul, then `biasGelu`. */
export const denseGelu = (rows, inner, columns) => ({
  program: "denseGelu",
  size: `${rows}×${inner}×${columns}`,
  flops: 2 * rows * inner * columns,
  create: seeded(({ uniform, weights }) => ({
    calls: [{ x: uniform([rows, inner], -2) }],
    constants: { w: weights([inner, columns]), bias: uniform([columns]) },
  })),
  reference: eachCall(({ x, w, bias }) => reference.denseGelu(x, w, bias)),
});

/** Nine operations on three arrays. */
export const elementwiseChain = (rows, columns) => ({
  program: "elementwiseChain",
  size: `${rows}×${columns}`,
  create: seeded(({ uniform }) => {
    const [a, b, c] = times(3, () => uniform([rows, columns], -2));
    return { calls: [{ a, b, c }] };
  }),
  reference: eachCall(reference.elementwiseChain),
});

export const sum = (length) => ({
  program: "sum",
  size: `${length}`,
  // Leaves room for an engine that adds all the values in one float32 chain.
  tolerance: 1e-4,
  create: seeded(({ uniform }) => ({ calls: [{ x: uniform([length]) }] })),
  reference: eachCall(({ x }) => [reference.sum(x.data)]),
});

/** The result is interleaved. Operations are counted as is usual for a real transform, so the rate is flat under n log n. */
export const rfft = (rows, length) => ({
  program: "rfft",
  size: `${rows}×${length}`,
  flops: 2.5 * rows * length * Math.log2(length),
  create: seeded(({ uniform }) => ({ calls: [{ x: uniform([rows, length]) }] })),
  reference: eachCall(({ x }) => reference.rfft(x)),
});

/** 784-128-10 with relu, mean softmax cross-entropy and SGD. The constants are the initial parameters. */
export const trainingStep = (batch) => ({
  program: "trainingStep",
  size: `batch ${batch}`,
  stateful: true,
  create: seeded(({ uniform, weights, oneHot }) => ({
    calls: times(4, () => ({ x: uniform([batch, 784], 0, 1), labels: oneHot(batch, 10) })),
    constants: { w1: weights([784, 128]), b1: uniform([128], -0.1), w2: weights([128, 10]), b2: uniform([10], -0.1) },
    learningRate: 0.05,
  })),
  reference: ({ calls, constants, learningRate }) =>
    reference.trainingLosses(constants, calls, learningRate).map((loss) => [loss]),
});

/** The norm of the gradient of each example's loss, under the network of `trainingStep`. */
export const gradientNorms = (batch) => ({
  program: "gradientNorms",
  size: `batch ${batch}`,
  create: trainingStep(batch).create,
  reference: eachCall(reference.gradientNorms),
});

export const mlp = () => ({
  program: "mlp",
  size: "16-32-32-4",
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
});

export const sort = (length) => ({
  program: "sort",
  size: `${length.toLocaleString("en")} values`,
  create: seeded(({ uniform }) => ({ calls: [{ x: uniform([length]) }] })),
  reference: eachCall(({ x }) => x.data.toSorted()),
  tolerance: 0,
});

/** `x = tanh(x · w + b) * 0.5`, `rounds` times over and op by op. The time is that of one op. */
export const smallOps = (rounds) => ({
  program: "smallOps",
  size: "4×4",
  repeats: 4 * rounds,
  create: seeded(({ uniform }) => ({
    calls: [{ x: uniform([4, 4]) }],
    constants: { w: uniform([4, 4]), b: uniform([4]) },
    rounds,
  })),
  reference: eachCall(({ x, w, b }) => {
    const product = (state, i) =>
      [0, 1, 2, 3].reduce((sum, j) => sum + state[i - (i % 4) + j] * w.data[4 * j + (i % 4)], 0);
    const step = (state) => state.map((_, i) => Math.tanh(product(state, i) + b.data[i % 4]) / 2);
    return times(rounds).reduce(step, [...x.data]);
  }),
});
