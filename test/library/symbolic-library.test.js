import { grad, lax, nn, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { specialize } from "../../compiler/ops/specialize.ts";
import { replay } from "../../library/core/replay.ts";
import { expectFailure } from "../support/errors.js";
import { CLOSE, expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

// A function traced once with symbolic sizes must give, at every size, what it gives when that size is a number. The
// other tests hold those results to values from outside.

const SYMBOLIC = spec("float32", ["n", "m", 4]);
const less = (size, amount) => (typeof size === "number" ? size - amount : size.sub(amount));
const runAt = (graph, n, m, x) => replay(specialize(graph, new Map(Object.entries({ n, m }))), [x]);
const kernel = tensorFrom(sample([3, 4, 2], 7));
const convolve = (x, stride, padding, options) =>
  lax.convGeneralDilated(x, kernel, [stride], padding, { dimensionNumbers: ["NWC", "WIO", "NWC"], ...options });

// biome-ignore format: a table
const FUNCTIONS = {
  "reshape with -1": (x) => x.reshape(x.shape[1], -1, 2),
  "shapes": (x) => np.tile(np.flip(np.moveaxis(np.expandDims(x, 1), 0, -1)), [2, 1, x.shape[1]]),
  "joining": (x) => np.stack([np.concatenate([x, x.square()]), np.pad(x, [[x.shape[0], 0], [0, 0], [0, 0]])]),
  "split": (x) => np.concatenate(np.split(x, [1, -1], { axis: 1 }).reverse(), { axis: 1 }).get(":", ":1"),
  "mean and variance": (x) => x.sub(x.mean([1, 2], { keepdims: true })).mul(x.var({ axis: [1, 2], ddof: 1, keepdims: true })),
  "max with an initial value": (x) => x.max({ axis: 0, initial: -0.5 }),
  "ranges": (x) => np.arange(x.shape[0]).reshape(-1, 1).add(np.linspace(0, 1, { num: x.shape[1] })).mul(x.sum(2)),
  "a falling range": (x) => np.arange(x.shape[0], 0, -2).mul(x.sum()),
  "triangles": (x) => np.tril(x.sum(2), { k: -1 }).add(np.eye(x.shape[0], { M: x.shape[1] })),
  "matmul": (x) => x.matmul(x.transpose(0, 2, 1)).matmul(np.ones([x.shape[1], 2])),
  "tensordot": (x) => np.tensordot(x, x, { axes: [[0, 1], [0, 1]] }),
  "differences": (x) => x.get("1:").sub(x.get(":-1")),
  "slices": (x) => x.get("-3::2", "4:0:-2"),
  "a bound of either sign": (x) => x.get({ stop: less(x.shape[0], 3) }, { start: less(x.shape[1], 2) }),
  "integers": (x) => x.get(":", -1).add(x.get(":", 2)).add(x.get(":", less(x.shape[1], 2))),
  "integer arrays": (x) => x.get(np.arange(x.shape[0]), -1, x.get(":", 0).argmax(1)),
  "updates": (x) => x.at("::-2", -1).set(2).at("1:", [0, 0]).add(x.get("1:", 0, null)),
  "take": (x) => np.takeAlongAxis(np.take(x, [0, -1], { axis: 1 }), x.get(":", 0, null).argmax(2, { keepdims: true })),
  "one hot": (x) => nn.oneHot(x.argmax(1), x.shape[1]).mul(x.transpose(0, 2, 1)),
  "normalization": (x) => nn.layerNorm(nn.logSoftmax(x, { axis: 1 }).add(nn.softmax(x))).mul(nn.logsumexp(x, 1, { keepdims: true })),
  "attention": (x) => {
    const q = x.reshape(...x.shape.slice(0, 2), 2, 2);
const k = x.get("...", null, ":2");
    return nn.dotProductAttention(q, k, k, { isCausal: true });
  },
  "SAME convolution": (x) => convolve(x, 2, "SAME"),
  "SAME convolution with gaps": (x) => convolve(x, 4, "SAME"),
  "transposed convolution": (x) => convolve(x, 1, [[2, 2]], { lhsDilation: [2] }),
  "convTranspose": (x) => lax.convTranspose(x, kernel, [2], "SAME"),
  "convTranspose of a flipped kernel": (x) => lax.convTranspose(x, kernel.transpose(0, 2, 1), [4], "VALID", { transposeKernel: true }),
  "einsum": (x) => np.einsum("...ik,...jk,k->...ij", x, x, np.arange(4)).add(np.einsum("bii,bjk->b", x.matmul(x.transpose(0, 2, 1)), x).reshape(-1, 1, 1)),
  "diagonals": (x) => np.diag(np.diagonal(x, { offset: 1, axis1: 1, axis2: 2 }).sum(0), { k: -1 }).add(np.trace(x).sum()),
  "roll and repeat": (x) => np.repeat(np.roll(x, [1, -7], { axis: [0, 1] }), 2, { axis: 1 }),
  "arraySplit": (x) => np.hstack(np.arraySplit(x, 3, { axis: 1 }).reverse()),
  "kron": (x) => np.kron(x.sum(2), np.meshgrid(x.sum([1, 2]), [1, 2])[0]),
  ...Object.fromEntries(["edge", "reflect", "symmetric", "wrap", "linear_ramp", "mean"].map((mode) => [
    `padding by ${mode}`, (x) => np.pad(x, [[0, 0], [2, 7], [1, 0]], { mode }),
  ])),
  "max pool": (x) => nn.maxPool(x, [2], { strides: [2] }),
  "mean pool": (x) => nn.avgPool(x, [3], { strides: [2], padding: "SAME", countIncludePad: false }),
};

test.each(Object.entries(FUNCTIONS))("%s", async (_, f) => {
  const both = (x) => [f(x), grad((y) => f(y).sin().sum())(x)];
  const graph = trace(both, [SYMBOLIC]);
  for (const [n, m] of [
    [0, 2],
    [1, 1],
    [2, 5],
    [5, 6],
  ]) {
    const x = tensorFrom(sample([n, m, 4]));
    const results = runAt(graph, n, m, x);
    for (const [i, want] of both(x).entries()) {
      await expectTensor(
        results[i],
        { shape: want.shape, data: await valuesOf(want) },
        CLOSE,
        `result ${i} at ${n}, ${m}`,
      );
    }
  }
});

test("shifted slices have one size, and SAME padding keeps the size", () => {
  const shapeOf = (f) => trace(f, [SYMBOLIC]).results[0].type.shape;
  expect(shapeOf((x) => x.get("1:"))).toEqual(shapeOf((x) => x.get(":-1")));
  expect(shapeOf((x) => convolve(x, 1, "SAME")).map(String)).toEqual(["n", "m", "2"]);
});

test.each([
  [
    "tensordot",
    (x) =>
      np.tensordot(x, x, {
        axes: [
          [0, 1],
          [1, 0],
        ],
      }),
  ],
  ["split", (x) => np.split(x, 2, { axis: 1 })],
  ["reshape", (x) => x.get(0).reshape(-1, 8)],
  ["squeeze", (x) => x.squeeze({ axis: 0 })],
  // The slice has min(1, n) entries, and only a literal 1 broadcasts.
  ["adding a slice", (x) => x.add(x.get(":1"))],
  ["takeAlongAxis", (x) => np.takeAlongAxis(x, np.zeros([x.shape[1], 1, 1], { dtype: "int32" }))],
])("what %s assumes of the sizes is checked when they are known", (_, f) => {
  const graph = trace(f, [SYMBOLIC]);
  expectFailure(() => runAt(graph, 2, 3, np.ones([2, 3, 4])), "shape-mismatch");
});

test("an axis of symbolic size cannot be unrolled", () => {
  expectFailure(() => trace((x) => [...x], [SYMBOLIC]), "traced-value", "symbolic");
  expectFailure(() => trace(np.unstack, [SYMBOLIC]), "traced-value", "symbolic");
});
