import { grad, jit, lax, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { expectTensor, sample, tensorFrom } from "../support/tensors.js";

const floats = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const TOLERANCE = { rtol: 1e-4, atol: 1e-4 };
const LAST = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };

const countProducts = (f, args, options = {}) =>
  stageText(trace(f, args), "kernels", options).match(/^kernel \d+:.*\bconv\b/gm).length;

async function expectInterpreted(compiled, f, ...args) {
  const wanted = jit(f, { target: "interpreter" })(...args);
  await expectTensor(compiled(...args), { shape: wanted.shape, data: wanted.data() }, TOLERANCE);
}

test.each([
  [[3, 3], [2, 2], "SAME"],
  [[4, 5], [2, 3], "VALID"],
  [[2, 3], [2, 1], "SAME"],
  [[7], [4], "VALID"],
])(
  "a window of %j in strides of %j, %s, is a convolution for each phase at any size",
  async (window, strides, padding) => {
    const weights = floats([...window, 24, 28], 2);
    const f = (x) => lax.convTranspose(x, weights, strides, padding).add(1);
    const specs = [spec("float32", ["n", ...["height", "width"].slice(-window.length), 24])];
    expect(countProducts(f, specs)).toBe(strides.reduce((a, b) => a * b));
    const compiled = jit(f, { specs });
    for (const size of [
      [1, 1],
      [3, 4],
    ])
      await expectInterpreted(compiled, f, floats([2, ...size.slice(-window.length), 24]));
  },
);

test("groups, flipped weights and channels first are split too", async () => {
  const weights = floats([32, 16, 3, 3], 2);
  const padding = Array(2).fill([1, 3]);
  const options = { lhsDilation: [2, 2], featureGroupCount: 2 };
  const f = (x) => lax.convGeneralDilated(x, np.flip(weights, { axis: [2, 3] }), [1, 1], padding, options);
  const x = floats([1, 32, 8, 9]);
  expect(countProducts(f, [x])).toBe(4);
  await expectInterpreted(jit(f), f, x);
});

test("an infinite weight still meets the zeros", async () => {
  const weights = floats([3, 3, 24, 24], 2).at(1, 1, 0, 0).set(Infinity);
  const f = (x) => lax.convTranspose(x, weights, [2, 2], "SAME");
  await expectInterpreted(jit(f), f, floats([1, 8, 8, 24]));
});

test("the gradient of a strided convolution is split only under fastMath", async () => {
  const f = grad((x, w) => lax.convGeneralDilated(x, w, [2, 2], "SAME", LAST).sin().sum());
  const args = [floats([1, 15, 16, 24]), floats([3, 3, 24, 24], 2).mul(0.1)];
  expect(countProducts(f, args)).toBe(2);
  expect(countProducts(f, args, { fastMath: true })).toBe(5);
  await expectInterpreted(jit(f, { fastMath: true }), f, ...args);
});
