import { jit, lax, nn, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

// Winograd's schedule on wasm, against the interpreter.

const FAST = { fastMath: true };
const LAST = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };
const random = (shape, seed) => tensorFrom(sample(shape, seed));
const scheduleOf = (f, x, options = {}) => stageText(trace(f, [x]), "kernels", options);
const convolve = (x, weights, padding = "SAME") => lax.convGeneralDilated(x, weights, [1, 1], padding, LAST);

/** Weights that keep the results near 1, as those of a trained layer do. */
function layer(channels, features) {
  const { shape, data } = sample([3, 3, channels, features], 3);
  return { shape, data: data.map((weight) => weight / Math.sqrt(channels)) };
}

async function expectInterpreted(compiled, f, x) {
  const wanted = jit(f, { target: "interpreter" })(x);
  await expectTensor(compiled(x), { shape: wanted.shape, data: wanted.data() }, CLOSE);
}

describe.each([
  ["4 × 4", 30, 21, FAST],
  ["2 × 2", 130, 23, FAST],
  ["2 × 2", 48, 24, {}],
])("tiles of %s, from %i channels to %i, with %j", (tiles, channels, features, options) => {
  const weights = tensorFrom(layer(channels, features));
  const sizes = spec("float32", ["n", "h", "w", channels]);
  const plain = (x) => convolve(x, weights);
  const compiled = jit(plain, { ...options, specs: [sizes] });

  test("take any size", async () => {
    expect(scheduleOf(plain, sizes, options)).toContain(`tiles of ${tiles}`);
    for (const size of [
      [1, 1, 1],
      [2, 5, 7],
      [0, 3, 3],
      [19, 1, 2],
    ])
      await expectInterpreted(compiled, plain, random([...size, channels]));
  });

  test.each([Infinity, -Infinity, NaN])("keep an input of %f to its own windows", async (value) => {
    const x = sample([1, 6, 7, channels]);
    x.data[(2 * 7 + 1) * channels + channels - 1] = value;
    await expectInterpreted(compiled, plain, tensorFrom(x));
  });

  test.each([1e4, 1e12, 3e38])("keep the rounding errors of an input of %f to its own windows", async (value) => {
    const x = sample([1, 4, 4, channels]);
    const lastRow = (result) => result.data().slice(3 * 4 * features);
    const wanted = lastRow(jit(plain, { target: "interpreter" })(tensorFrom(x)));
    x.data[(4 + 1) * channels] = value;
    await expectTensor(np.array(lastRow(compiled(tensorFrom(x)))), { data: wanted }, CLOSE);
  });

  test("keep an infinite weight to its own feature", async () => {
    const broken = layer(channels, features);
    broken.data[4 * channels * features + 2] = Infinity;
    const f = (x) => convolve(x, tensorFrom(broken));
    await expectInterpreted(jit(f, { ...options, specs: [sizes] }), f, random([1, 5, 3, channels]));
  });
});

test.each(
  [
    "VALID",
    [
      [2, 0],
      [1, 3],
    ],
  ].map((padding) => [padding]),
)("fixed sizes with an epilogue, padded %j", async (padding) => {
  const [weights, bias] = [tensorFrom(layer(24, 22)), random([22])];
  const f = (x) => nn.relu(convolve(x, weights, padding).add(bias));
  const x = random([1, 17, 21, 24]);
  expect(scheduleOf(f, x, FAST)).toContain("winograd:");
  await expectInterpreted(jit(f, FAST), f, x);
});

test("channels first are gathered, and a residual is added", async () => {
  const weights = tensorFrom({ ...layer(34, 34), shape: [34, 34, 3, 3] });
  const f = (x) => lax.conv(x, weights, [1, 1], "SAME").add(x);
  const sizes = spec("float32", ["n", 34, "h", "w"]);
  expect(scheduleOf(f, sizes, FAST)).toMatch(/winograd:.*gathered/);
  await expectInterpreted(jit(f, { ...FAST, specs: [sizes] }), f, random([2, 34, 9, 6]));
});

test("strides, dilation, few features and weights that are arguments keep the plain product", () => {
  const [x, weights] = [spec("float32", [1, 40, 40, 32]), tensorFrom(layer(32, 32))];
  const others = [
    (x) => lax.convGeneralDilated(x, weights, [1, 2], "SAME", LAST),
    (x) => lax.convGeneralDilated(x, weights, [1, 1], "SAME", { ...LAST, rhsDilation: [2, 2] }),
    (x) => convolve(x, tensorFrom(layer(32, 2))),
  ];
  expect(scheduleOf((x) => convolve(x, weights), x)).toContain("winograd:");
  for (const f of others) expect(scheduleOf(f, x)).not.toContain("winograd:");
  expect(stageText(trace(convolve, [x, spec("float32", weights.shape)]), "kernels", {})).not.toContain("winograd:");
});
