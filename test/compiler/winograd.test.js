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
  const weights = tensorFrom(layer(24, 22));
  const bias = random([22]);
  const f = (x) => nn.relu(convolve(x, weights, padding).add(bias));
  const x = random([1, 17, 21, 24]);
  expect(scheduleOf(f, x, FAST)).toContain("winograd:");
  await expectInterpreted(jit(f, FAST), f, x);
});

describe.each([
  ["2 × 2", {}, 1e-5],
  ["4 × 4", FAST, 1e-4],
])("beside a bright pixel, tiles of %s are as accurate as a plain sum", (tiles, options, tolerance) => {
  const channels = 61;
  const features = 39;
  const side = 10;
  const shape = [3, 3, channels, features];
  const dense = sample(shape, 3).data;

  /** The largest error of `results`, as a share of the sum of the magnitudes of its terms. */
  function worstError(results, pixels, weights) {
    const errors = Array.from(results, (result, i) => {
      const pixel = Math.floor(i / features);
      const corner = Math.floor(pixel / (side - 2)) * side + (pixel % (side - 2));
      let sum = 0;
      let magnitudes = 0;
      for (let tap = 0; tap < 9; tap++) {
        const first = (corner + Math.floor(tap / 3) * side + (tap % 3)) * channels;
        for (let channel = 0; channel < channels; channel++) {
          const term = pixels[first + channel] * weights[(tap * channels + channel) * features + (i % features)];
          sum += term;
          magnitudes += Math.abs(term);
        }
      }
      return result === sum ? 0 : Math.abs(result - sum) / magnitudes;
    });
    return Math.max(...errors);
  }

  test.each([
    ["dense weights", (weight) => weight],
    ["an identity", (_, { tap, channel, feature }) => Number(tap === 4 && channel === feature)],
    ["a causal mask", (weight, { tap }) => (tap < 4 ? weight : 0)],
    ["positive weights under a mask", (weight, { tap }) => (tap < 4 ? Math.abs(weight) : 0)],
    ["a row of zeros", (weight, { tap }) => (tap < 3 ? 0 : weight)],
    ["a column of tiny weights", (weight, { tap }) => (tap % 3 === 1 ? weight * 1e-9 : weight)],
    [
      "one zero among dense weights",
      (weight, { tap, channel }) => (tap === 4 && channel === channels - 1 ? 0 : weight),
    ],
    ["pruned weights", (weight, { tap, channel, feature }) => ((7 * tap + channel + feature) % 5 ? 0 : weight)],
    ["features of unlike sizes", (weight, { tap, feature }) => (tap === 1 ? 0 : weight * 1e-3 ** (feature % 5))],
  ])("with %s", (_, weightAt) => {
    const weights = Float32Array.from(dense, (weight, i) => {
      const row = Math.floor(i / features);
      return weightAt(weight / 64, { tap: Math.floor(row / channels), channel: row % channels, feature: i % features });
    });
    const f = (x) => convolve(x, np.array(weights, { shape }), "VALID");
    const sizes = spec("float32", ["n", "h", "w", channels]);
    expect(scheduleOf(f, sizes, options)).toContain(`tiles of ${tiles}`);
    const compiled = jit(f, { ...options, specs: [sizes] });

    for (const [background, bright] of [0, 1].flatMap((b) => [30, 300, 65535, 1e8, -3e38].map((x) => [b, x]))) {
      for (const firstBrightChannel of [0, channels - 1]) {
        const pixels = Float32Array.from({ length: side * side * channels }, (_, i) =>
          Math.floor(i / channels) % 23 === 11 && i % channels >= firstBrightChannel
            ? bright / (bright < 0 ? channels : 1)
            : background * (1 + (i % 97) / 97),
        );
        const results = compiled(np.array(pixels, { shape: [1, side, side, channels] })).data();
        expect(worstError(results, pixels, weights), `${bright} on ${background}`).toBeLessThan(tolerance);
      }
    }
  });
});

test("channels first are gathered, and a residual is added", async () => {
  const weights = tensorFrom({ ...layer(34, 34), shape: [34, 34, 3, 3] });
  const f = (x) => lax.conv(x, weights, [1, 1], "SAME").add(x);
  const sizes = spec("float32", ["n", 34, "h", "w"]);
  expect(scheduleOf(f, sizes, FAST)).toMatch(/winograd:.*gathered/);
  await expectInterpreted(jit(f, { ...FAST, specs: [sizes] }), f, random([2, 34, 9, 6]));
});

test("strides, dilation, few features and weights that are arguments keep the plain product", () => {
  const x = spec("float32", [1, 40, 40, 32]);
  const weights = tensorFrom(layer(32, 32));
  const others = [
    (x) => lax.convGeneralDilated(x, weights, [1, 2], "SAME", LAST),
    (x) => lax.convGeneralDilated(x, weights, [1, 1], "SAME", { ...LAST, rhsDilation: [2, 2] }),
    (x) => convolve(x, tensorFrom(layer(32, 2))),
  ];
  expect(scheduleOf((x) => convolve(x, weights), x)).toContain("winograd:");
  for (const f of others) expect(scheduleOf(f, x)).not.toContain("winograd:");
  expect(stageText(trace(convolve, [x, spec("float32", weights.shape)]), "kernels", {})).not.toContain("winograd:");
});
