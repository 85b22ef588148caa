import { grad, image, jit, nn, np, ops, optim, random, signal, spec, special, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

const key = random.key(1);
const COUNT = 20_000;
const shape = [COUNT];

/** The samples have this mean and variance, within five standard errors. */
function expectMoments(samples, mean, variance) {
  const deviations = Array.from(samples.data(), (x) => Number(x) - mean);
  const moment = (power) => deviations.reduce((sum, x) => sum + x ** power, 0) / COUNT;
  expect(Math.abs(moment(1))).toBeLessThan(5 * Math.sqrt(variance / COUNT));
  expect(Math.abs(moment(2) - variance)).toBeLessThan(5 * Math.sqrt((moment(4) - moment(2) ** 2) / COUNT));
}

describe("distributions", () => {
  test.each([0.05, 1, 7, 1e5])("gamma of %d", (a) => expectMoments(random.gamma(key, a, { shape }), a, a));

  test.each([0.01, 4, 10, 1e3, 1e9])("poisson of %d", (rate) =>
    expectMoments(random.poisson(key, rate, { shape }), rate, rate),
  );

  test("beta and dirichlet, also where gamma samples underflow", () => {
    expectMoments(random.beta(key, 1e-3, 1e-3, { shape }), 0.5, 0.25 / 1.002);
    expectMoments(random.dirichlet(key, [2, 0.5, 2.5], { shape }).get(":", 0), 0.4, 0.04);
  });

  test.each(["eigh", "svd"])("multivariateNormal by %s takes a singular covariance", (method) => {
    const samples = random.multivariateNormal(key, [1, -1], np.outer([1, 3], [1, 3]), { shape, method });
    expectMoments(samples.matmul([1, 1]), 0, 16);
  });

  test("the derivatives of samples average to that of their mean", () => {
    const slopes = jit(grad((a) => random.loggamma(key, a).sum()));
    for (const a of [1e-3, 1, 30, 1e6]) {
      const trigamma = grad(special.digamma)(np.array(a, { dtype: "float64" })).item();
      expect(slopes(np.full(shape, a)).mean().item() / trigamma).toBeCloseTo(1, 1);
    }
  });

  test("parameters that are out of range end the loops", () => {
    expect(random.gamma(key, np.array([-0.5, -3, NaN, 0, Infinity])).toArray()).toEqual([NaN, NaN, NaN, 0, Infinity]);
    expect(grad((a) => random.gamma(key, a).sum())(np.array([-3, NaN, 0, Infinity])).shape).toEqual([4]);
    expect(random.poisson(key, np.array([-1, NaN, Infinity, 0])).toArray()).toEqual([-1, -1, -1, 0]);
    expect(random.gamma(key, 2, { shape: [0] }).shape).toEqual([0]);
  });
});

const x = tensorFrom(sample([5, 6, 4]));

test.each([
  (a) => nn.dropout(key, a, 0.5),
  (a) => nn.groupNorm(a, { numGroups: 2 }),
  (a) => nn.batchNorm(a, null)[0],
  (a) => optim.softmaxCrossEntropyWithIntegerLabels(a, a.argmin(2)),
  (a) => random.gamma(key, a.exp()),
  (a) => random.poisson(key, a.add(10)),
  (a) => image.resize(a, [3, 6, 4], "linear", { antialias: false }),
  (a) => signal.istft(signal.stft(a, { nperseg: 4, axis: 0 })[2], { freqAxis: 0 })[1],
  (a) => signal.convolve2d(a.sum(2), [[1], [2]], { mode: "same" }),
  (a) => ops.segmentSum(a, a.sum(2).argmax(1)),
])("%s takes a symbolic size", async (f) => {
  const wanted = f(x);
  await expectTensor(
    jit(f, { specs: [spec("float32", ["n", 6, 4])] })(x),
    { shape: wanted.shape, data: wanted.data() },
    CLOSE,
  );
});

test("a large eager call, which is compiled in one piece, gives what small ones do", async () => {
  const large = tensorFrom(sample([2, 20_000]));
  const f = (a) => nn.rmsNorm(a, { scale: 2 });
  await expectTensor(f(large).get(1), { data: f(large.get(1)).data() }, CLOSE);
  const [, restored] = signal.istft(signal.stft(large)[2]);
  await expectTensor(restored.get(":", ":20000"), { data: large.data() }, CLOSE);
});

test("parameters of layers have gradients, and rates may be traced", async () => {
  const gradient = grad((scale) => nn.batchNorm(x, null, { scale })[0].square().mean())(np.ones([4]));
  await expectTensor(gradient, { data: [0.5, 0.5, 0.5, 0.5] }, CLOSE);
  expect(vmap((rate) => nn.dropout(key, [3], rate))(np.array([0, 1])).toArray()).toEqual([[3], [0]]);
});

test("16-bit floats keep their dtype", () => {
  const half = x.astype("float16");
  const results = [
    nn.dropout(key, half, 0.5),
    nn.rmsNorm(half),
    nn.batchNorm(half, null)[0],
    optim.huberLoss(half, 1),
    image.resize(half, [2, 2, 4], "cubic"),
    random.beta(key, 1, 2, { dtype: "float16" }),
    nn.initializers.heNormal()(key, [2, 2], { dtype: "float16" }),
  ];
  expect(new Set(results.map(({ dtype }) => dtype))).toEqual(new Set(["float16"]));
});

test("an impossible class of probability 0 adds nothing to a loss or its gradient", () => {
  const loss = (logits) => optim.softmaxCrossEntropy(logits, [1, 0, 0]);
  const logits = np.array([0, 0, -Infinity]);
  expect(loss(logits).item()).toBeCloseTo(Math.LN2);
  expect(grad(loss)(logits).add(0).toArray()).toEqual([-0.5, 0.5, 0]);
});

test.each([
  [() => nn.dropout(x, key, 0.5), "invalid-argument", /needs a key/],
  [() => nn.dropout(key, x, 50), "invalid-argument", /rate .* from 0 to 1/],
  [() => nn.groupNorm(x), "shape-mismatch", /numGroups, 32, divides/],
  [() => nn.batchNorm(x, { scale: 1 }), "invalid-argument", /mean, var/],
  [() => nn.batchNorm(x, null, { bias: [1, 2] }), "shape-mismatch", /a bias/],
  [() => nn.conv(x, np.ones([3, 3])), "shape-mismatch", /nn.conv/],
  [() => nn.initializers.heNormal()(key, [3]), "shape-mismatch", /axis of inputs/],
  [() => nn.initializers.heNormal()([3, 3]), "invalid-argument", /heNormal/],
  [() => optim.squaredError(np.ones([3, 1]), np.ones([3])), "shape-mismatch", /squaredError/],
  [() => optim.softmaxCrossEntropy(np.ones([3, 2]), [0, 1, 1]), "shape-mismatch", /WithIntegerLabels/],
  [() => optim.softmaxCrossEntropyWithIntegerLabels(x, [0, 1]), "shape-mismatch", /labels/],
  [() => random.gamma(key, -1), "invalid-argument", /positive/],
  [() => random.dirichlet(key, 1), "shape-mismatch", /vector/],
  [() => random.poisson(key, 1e10), "invalid-argument", /for int32/],
  [() => random.multivariateNormal(key, [0, 0], np.eye(3)), "shape-mismatch", /covariance/],
  [() => image.resize(x, [2, 2], "linear"), "shape-mismatch", /every axis/],
  [() => image.resize(x, [2, 2, 4]), "invalid-option", /method/],
  [() => signal.stft(x, { nperseg: 4, noverlap: 4 }), "invalid-option", /noverlap/],
  [() => signal.stft(x, { window: "kaiser" }), "invalid-option", /"hann"/],
  [() => signal.convolve2d(x, [[1]]), "shape-mismatch", /two matrices/],
  [() => ops.segmentSum(x, [0, 1]), "shape-mismatch", /an id for each/],
])("%s throws", (call, code, words) => {
  expectFailure(call, code, words);
});
