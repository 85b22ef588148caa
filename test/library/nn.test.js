import { grad, lax, nn, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectLikeNaive } from "../support/derivatives.js";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, elementAt, expectTensor, indicesOf, sample, sizeOf, tabulate, tensorFrom } from "../support/tensors.js";

const total = (values) => values.reduce((a, b) => a + b, 0);
const upTo = (count) => Array.from({ length: count }, (_, i) => i);
const windowCount = (length, span, stride) => Math.max(Math.floor((length - span) / stride) + 1, 0);

/** Channels last. */
function naiveConv(x, w, { strides, pads, lhsDilation, rhsDilation, featureGroupCount = 1 }) {
  const space = x.shape.slice(1, -1);
  const window = w.shape.slice(0, -2);
  const [channels, features] = w.shape.slice(-2);
  const [spacing, dilation] = [lhsDilation, rhsDilation].map((given) => given ?? space.map(() => 1));
  const counts = space.map((size, i) =>
    windowCount((size - 1) * spacing[i] + 1 + total(pads[i]), (window[i] - 1) * dilation[i] + 1, strides[i]),
  );
  const taps = indicesOf([...window, channels]);
  return tabulate([x.shape[0], ...counts, features], ([n, ...rest]) => {
    const feature = rest.pop();
    const firstChannel = Math.floor((feature * featureGroupCount) / features) * channels;
    const term = (tap) => {
      const at = rest.map((o, i) => (o * strides[i] + tap[i] * dilation[i] - pads[i][0]) / spacing[i]);
      if (!at.every((p, i) => Number.isInteger(p) && p >= 0 && p < space[i])) return 0;
      return elementAt(x, [n, ...at, firstChannel + tap.at(-1)]) * elementAt(w, [...tap, feature]);
    };
    return total(taps.map(term));
  });
}

/** `combine` gets the values of a window that lie inside `x`. */
function naivePool(x, { window, strides = window.map(() => 1), pads = window.map(() => [0, 0]) }, combine) {
  const first = x.shape.length - window.length - 1;
  const space = x.shape.slice(first, -1);
  const counts = space.map((size, i) => windowCount(size + total(pads[i]), window[i], strides[i]));
  return tabulate(x.shape.toSpliced(first, space.length, ...counts), (index) => {
    const places = indicesOf(window).map((tap) => tap.map((t, i) => index[first + i] * strides[i] + t - pads[i][0]));
    const inside = places.filter((place) => place.every((p, i) => p >= 0 && p < space[i]));
    return combine(inside.map((place) => elementAt(x, index.toSpliced(first, space.length, ...place))));
  });
}

function naiveAttention(q, k, v, bias, { scale = q.shape[3] ** -0.5, sees = () => true }) {
  const [, keys, keyHeads, size] = k.shape;
  return tabulate(q.shape, ([b, t, head, h]) => {
    const shared = Math.floor((head * keyHeads) / q.shape[2]);
    const weights = upTo(keys).map((s) => {
      const score = total(upTo(size).map((i) => elementAt(q, [b, t, head, i]) * elementAt(k, [b, s, shared, i])));
      return sees(t, s) ? Math.exp(score * scale + elementAt(bias, [head, t, s])) : 0;
    });
    return total(weights.map((weight, s) => weight * elementAt(v, [b, s, shared, h]))) / total(weights);
  });
}

/** Applies `f` to each row of a matrix. */
function byRow({ shape, data }, f) {
  return { shape, data: upTo(shape[0]).flatMap((i) => f(data.slice(i * shape[1], (i + 1) * shape[1]))) };
}

function standardized(row, epsilon) {
  const mean = total(row) / row.length;
  const variance = total(row.map((x) => (x - mean) ** 2)) / row.length;
  return row.map((x) => (x - mean) / Math.sqrt(variance + epsilon));
}

// biome-ignore format: a table
const CONVOLUTIONS = {
  "plain": { x: [2, 4, 3, 2], w: [2, 2, 2, 3], strides: [1, 1], padding: "VALID", pads: [[0, 0], [0, 0]] },
  "SAME with strides": { x: [1, 5, 4, 2], w: [3, 3, 2, 2], strides: [2, 2], padding: "SAME", pads: [[1, 1], [0, 1]] },
  "SAME_LOWER": { x: [1, 4, 2], w: [2, 2, 2], strides: [1], padding: "SAME_LOWER", pads: [[1, 0]] },
  "strides that leave a rest": { x: [2, 9, 2], w: [2, 2, 3], strides: [3], pads: [[0, 0]] },
  "dilated kernel": { x: [1, 6, 5, 1], w: [2, 2, 1, 2], strides: [2, 1], pads: [[1, 0], [0, 2]], rhsDilation: [3, 2] },
  "dilated input": { x: [1, 3, 3, 2], w: [3, 2, 2, 2], strides: [1, 2], pads: [[2, 1], [1, 1]], lhsDilation: [2, 3] },
  "negative padding": { x: [2, 7, 2], w: [2, 2, 2], strides: [2], pads: [[-1, -2]], lhsDilation: [2] },
  "groups": { x: [2, 7, 4], w: [2, 2, 6], strides: [2], pads: [[1, 1]], rhsDilation: [2], featureGroupCount: 2 },
  "depthwise": { x: [1, 4, 3, 3], w: [2, 2, 1, 6], strides: [1, 1], pads: [[1, 0], [0, 1]], featureGroupCount: 3 },
  "three axes": { x: [1, 3, 2, 3, 1], w: [2, 1, 2, 1, 2], strides: [1, 1, 2], pads: [[0, 0], [0, 0], [1, 0]] },
  "no spatial axes": { x: [3, 4], w: [4, 2], strides: [], pads: [] },
  "a kernel larger than the input": { x: [1, 2, 2], w: [5, 2, 2], strides: [1], pads: [[0, 0]] },
  "an empty batch": { x: [0, 4, 2], w: [2, 2, 2], strides: [1], pads: [[1, 0]] },
};

// biome-ignore format: a table
const POOLS = {
  "side by side": { x: [2, 4, 5, 2], window: [2, 2], strides: [2, 2] },
  "overlapping": { x: [1, 5, 4, 2], window: [3, 2] },
  "overlapping with strides": { x: [1, 6, 5, 1], window: [3, 3], strides: [2, 2], padding: "SAME", pads: [[0, 1], [1, 1]] },
  "with gaps": { x: [2, 8, 2], window: [2], strides: [3], padding: [[1, 1]], pads: [[1, 1]] },
  "without a batch": { x: [4, 4, 2], window: [2, 3], strides: [2, 1] },
  "with two batch axes": { x: [2, 2, 5, 1], window: [2], strides: [2], padding: "SAME", pads: [[0, 1]] },
  "a window larger than the input": { x: [1, 2, 3], window: [4] },
};

describe.each(modes)("%s", (_, prepare) => {
  test.each(Object.entries(CONVOLUTIONS))("convolution: %s", async (_, geometry) => {
    const { x, w, strides, pads, padding = pads, ...options } = geometry;
    const space = "DHW".slice(0, strides.length);
    const dimensionNumbers = [`N${space}C`, `${space}IO`, `N${space}C`];
    const f = (a, b) => lax.convGeneralDilated(a, b, strides, padding, { ...options, dimensionNumbers });
    await expectLikeNaive(prepare, f, (a, b) => naiveConv(a, b, geometry), [sample(x, 1), sample(w, 2)]);
  });

  test("convolution pairs spatial axes by name, in the kernel's order", async () => {
    const x = sample([2, 5, 4, 2], 1);
    const w = sample([2, 3, 2, 3], 2);
    const f = (a, b) =>
      lax
        .convGeneralDilated(a.transpose(3, 2, 1, 0), b.transpose(3, 0, 2, 1), [2, 1], "VALID", {
          dimensionNumbers: ["CWHN", "OHIW", "HNCW"],
        })
        .transpose(1, 0, 3, 2);
    const want = naiveConv(x, w, {
      strides: [2, 1],
      pads: [
        [0, 0],
        [0, 0],
      ],
    });
    await expectTensor(prepare(f)(tensorFrom(x), tensorFrom(w)), want, CLOSE);
  });

  describe.each(Object.entries(POOLS))("pooling %s", (_, geometry) => {
    const { x, window, strides, padding } = geometry;
    const agrees = (f, combine) => expectLikeNaive(prepare, f, (a) => naivePool(a, geometry, combine), [sample(x)]);
    test("max", () =>
      agrees(
        (a) => nn.maxPool(a, window, { strides, padding }),
        (values) => Math.max(...values),
      ));
    test("mean", () =>
      agrees(
        (a) => nn.avgPool(a, window, { strides, padding }),
        (values) => total(values) / sizeOf(window),
      ));
    test("mean without padding", () =>
      agrees(
        (a) => nn.avgPool(a, window, { strides, padding, countIncludePad: false }),
        (values) => total(values) / values.length,
      ));
  });

  test("the first of equal values in a window takes the derivative", async () => {
    const slopes = prepare(grad((x) => nn.maxPool(x, [2], { strides: [2] }).sum()))(np.array([[3], [3], [1], [2]]));
    await expectTensor(slopes, { data: [1, 0, 0, 1] });
  });

  test("padding never wins a max pool of negative integers", async () => {
    const x = np.array([[-5], [-7], [-3]], { dtype: "int8" });
    const pooled = prepare((a) => nn.maxPool(a, [2], { padding: [[1, 1]] }))(x);
    await expectTensor(pooled, { dtype: "int8", data: [-5, -5, -3, -3] });
  });

  const visible = (t, s) => (t + s) % 3 !== 1;
  test.each([
    ["plain", 2, {}, {}],
    ["causal, with grouped heads", 4, { isCausal: true }, { sees: (t, s) => s <= t }],
    [
      "masked and scaled",
      2,
      { scale: 0.7, mask: upTo(3).map((t) => upTo(4).map((s) => visible(t, s))) },
      { scale: 0.7, sees: visible },
    ],
  ])("attention: %s", async (_, heads, options, rules) => {
    const points = [
      sample([2, 3, heads, 2], 1),
      sample([2, 4, 2, 2], 2),
      sample([2, 4, 2, 2], 3),
      sample([heads, 3, 4], 4),
    ];
    const f = (q, k, v, bias) => nn.dotProductAttention(q, k, v, { ...options, bias });
    await expectLikeNaive(prepare, f, (...args) => naiveAttention(...args, rules), points);
  });

  test("attention without a batch axis", async () => {
    const points = [1, 2, 3].map((seed) => sample([1, 3, 2, 4], seed));
    const { data } = naiveAttention(
      ...points,
      tabulate([2, 3, 3], () => 0),
      {},
    );
    const result = prepare(nn.dotProductAttention)(...points.map((point) => tensorFrom(point).get(0)));
    await expectTensor(result, { shape: [3, 2, 4], data }, CLOSE);
  });

  test("layer norm", () =>
    expectLikeNaive(
      prepare,
      (x, scale, bias) => nn.layerNorm(x, { scale, bias, epsilon: 1e-3 }),
      (x, scale, bias) => byRow(x, (row) => standardized(row, 1e-3).map((y, i) => y * scale.data[i] + bias.data[i])),
      [sample([3, 7], 1), sample([7], 2), sample([7], 3)],
    ));

  test("layer norm keeps a small spread around a large mean", async () => {
    const row = [10000, 10001, 10002, 10003];
    await expectTensor(prepare(nn.layerNorm)(np.array(row)), { data: standardized(row, 1e-5) }, CLOSE);
  });

  const probabilities = (row) => row.map((x) => Math.exp(x) / total(row.map(Math.exp)));
  const each = (f) => (row) => row.map(f);
  test.each([
    ["softmax", probabilities],
    ["logSoftmax", (row) => probabilities(row).map(Math.log)],
    ["standardize", (row) => standardized(row, 1e-5)],
    ["relu", each((x) => Math.max(x, 0))],
    ["gelu", each((x) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))))],
    ["silu", each((x) => x / (1 + Math.exp(-x)))],
    ["softplus", each((x) => Math.log1p(Math.exp(x)))],
    ["elu", each((x) => (x > 0 ? x : Math.expm1(x)))],
    ["leakyRelu", each((x) => (x > 0 ? x : 0.01 * x))],
  ])("%s", (name, naive) => expectLikeNaive(prepare, nn[name], (x) => byRow(x, naive), [sample([3, 5])]));

  test("softmax and logsumexp leave out what `where` hides", async () => {
    const x = np.array([0, 50, Math.log(3)]);
    const where = [true, false, true];
    const results = prepare((a) => [nn.softmax(a, { where }), nn.logSoftmax(a, { where }), nn.logsumexp(a, { where })])(
      x,
    );
    await expectTensor(results[0], { data: [0.25, 0, 0.75] }, CLOSE);
    await expectTensor(results[1], { data: [Math.log(0.25), -Infinity, Math.log(0.75)] }, CLOSE);
    await expectTensor(results[2], { data: [Math.log(4)] }, CLOSE);
  });

  test.each([
    ["gelu", nn.gelu],
    ["exact gelu", (x) => nn.gelu(x, { approximate: false })],
    ["silu", nn.silu],
    ["softplus", nn.softplus],
    ["elu", nn.elu],
  ])("the slope of %s is 0 and 1 far out", async (_, f) => {
    const slopes = prepare(grad((x) => f(x).sum()))(np.array([-3e38, -1e20, -200, 200, 1e20, 3e38]));
    await expectTensor(slopes, { data: [0, 0, 0, 1, 1, 1] }, CLOSE);
  });

  test("slopes at zero are those of JAX", async () => {
    const slopes = prepare((x) =>
      np.stack([nn.relu, nn.softplus, nn.leakyRelu, nn.elu, nn.gelu].map((f) => grad(f)(x))),
    );
    await expectTensor(slopes(np.array(0)), { data: [0, 0.5, 1, 1, 0.5] }, CLOSE);
  });

  test("empty tensors pass through", async () => {
    for (const shape of [
      [0, 3],
      [3, 0],
    ]) {
      const results = prepare((x) => [nn.softmax(x), nn.logSoftmax(x), nn.layerNorm(x), nn.gelu(x)])(np.zeros(shape));
      for (const result of results) await expectTensor(result, { shape, data: [] });
    }
    await expectTensor(prepare((x) => nn.logsumexp(x, 1))(np.zeros([2, 0])), { data: [-Infinity, -Infinity] });
  });
});

test.each([
  ["relu", nn.relu],
  ["gelu", nn.gelu],
  ["softmax", nn.softmax],
  ["log_softmax", nn.logSoftmax],
  ["standardize", nn.standardize],
  ["layer_norm", nn.layerNorm],
  ["dot_product_attention", (x) => nn.dotProductAttention(x, x, x)],
  ["window_max", (x) => nn.maxPool(x, [2])],
])("%s keeps its name in the IR", (name, f) => {
  expect(String(trace(f, [spec("float32", ["batch", "length", 2, 4])]))).toContain(`composite "${name}"`);
});

test("a channels-last convolution without padding is one op", () => {
  const f = (x, w) => lax.convGeneralDilated(x, w, [1, 1], "VALID", { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] });
  const { operations } = trace(f, [spec("float32", ["batch", 8, 8, 3]), spec("float32", [3, 3, 3, 4])]);
  expect(operations.map(({ kind }) => kind)).toEqual(["conv"]);
});

test("bad input is refused in the caller's terms", () => {
  const x = np.ones([1, 3, 5, 5]);
  const w = np.ones([4, 2, 3, 3]);
  expectFailure(
    () => lax.conv(x, w, [1, 1], "SAME"),
    "shape-mismatch",
    "kernel's 2, but got [1, 3, 5, 5] and [4, 2, 3, 3]",
  );
  expectFailure(() => lax.conv(x, x, [1], "SAME"), "invalid-argument", "window strides of lax.conv");
  expectFailure(() => lax.conv(x, x, [1, 1], "same"), "invalid-option", '"SAME"');
  expectFailure(
    () => lax.convGeneralDilated(x, x, [1, 1], "SAME", { dimensionNumbers: ["NHWC", "HWIO", "NHHC"] }),
    "invalid-option",
    "NHHC",
  );
  expectFailure(() => nn.maxPool(np.ones([4, 4]), [2, 2]), "shape-mismatch", "nn.maxPool");
  expectFailure(() => nn.avgPool(x, [2, 0]), "invalid-argument", "must be positive");
  expectFailure(
    () => nn.layerNorm(x, { scale: np.ones([3]) }),
    "shape-mismatch",
    "nn.layerNorm cannot broadcast a scale of [3]",
  );
  expectFailure(() => nn.dotProductAttention(x, w, w), "shape-mismatch", "nn.dotProductAttention");
  expectFailure(() => nn.dotProductAttention(x, x, x, { mask: np.ones([3, 3]) }), "dtype-mismatch", "must be bool");
  expectFailure(() => nn.oneHot(np.array([1, 2]), 3), "invalid-index", "nn.oneHot");
});
