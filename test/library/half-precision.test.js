import { grad, lax, linalg, nn, np, optim, random, tree } from "tracefuse";
import { describe, expect, test } from "vitest";
import { modes } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

// Each result here fits float16, but something on the way to it does not.

const half = (data, shape) => np.array(data, { dtype: "float16", shape });
const expectHalf = (x, data) => expectTensor(x, { data, dtype: "float16" }, { rtol: 2e-3, atol: 0 });
const firstUpdate = (optimizer) => (g) => optimizer.update(g, optimizer.init(g), g)[0];

describe.each(modes)("float16, %s", (_, prepare) => {
  const query = () => half([300, 300], [1, 1, 2]);
  const keys = () => half([200, 200, 150, 150], [2, 1, 2]);
  const values = () => half([1, 2, 5, 8], [2, 1, 2]);

  test("attention keeps its scores in float32, in the gradient too", async () => {
    await expectHalf(prepare(nn.dotProductAttention)(query(), keys(), values()), [1, 2]);
    const slope = grad((v, q, k) => nn.dotProductAttention(q, k, v).sum());
    await expectHalf(prepare(slope)(values(), query(), keys()), [1, 1, 0, 0]);
  });

  test("attention takes a large float32 bias, and a row that is all hidden", async () => {
    const attend = (options) => prepare((v) => nn.dotProductAttention(half([0, 0], [1, 1, 2]), v, v, options));
    await expectHalf(attend({ bias: np.array([-2e9, -1e9]) })(values()), [5, 8]);
    await expectHalf(attend({ mask: np.array([false, false]) })(values()), [3, 5]);
  });

  test.each([
    ["adam", optim.adam(0.01), [0, 1e-4, -1000], [0, -0.01, 0.01]],
    ["adamw", optim.adamw(0.01, { weightDecay: 0 }), [0, 1e-4, -1000], [0, -0.01, 0.01]],
    ["rmsprop", optim.rmsprop(0.01), [0, 1000], [0, -0.01 / Math.sqrt(0.1)]],
    ["centered rmsprop", optim.rmsprop(0.01, { centered: true }), [0, 1000], [0, -0.01 / 0.3]],
    ["nesterov", optim.sgd(0.001, { momentum: 0.9, nesterov: true }), [60000], [-114]],
    ["clipping", optim.clipByGlobalNorm(1), [48000, 64000], [0.6, 0.8]],
    ["clipping of small gradients", optim.clipByGlobalNorm(1e-4), [1.2e-4, 1.6e-4], [6e-5, 8e-5]],
  ])("the first update of %s", async (_, optimizer, gradient, want) => {
    await expectHalf(prepare(firstUpdate(optimizer))(half(gradient)), want);
  });

  test.each([
    ["globalNorm", optim.globalNorm, [300, 400], [500]],
    ["einsum", (x) => np.einsum("i,i,->", x, x, half(2 ** -8), { optimize: false }), [256, 256], [512]],
    ["einsum with a lone label", (x) => np.einsum("i,j->", x, half([0.25])), [60000, 60000], [30000]],
    ["multiDot", (x) => linalg.multiDot([x.reshape(1, 1), half([[2 ** -9]]), half([[2 ** -9]])]), [256], [2 ** -10]],
    ["matrixPower", (x) => linalg.matrixPower(x.reshape(2, 2), 3), [256, 256, -256, -256], [0, 0, 0, 0]],
    ["cond", (x) => linalg.cond(np.diag(x), { p: 1 }), [2 ** -17, 2 ** -18], [2]],
    ["cross", (x) => np.cross(x, half([300, 301])), [300, 300], [300]],
    ["polyval", (x) => np.polyval(half([256, 0, -60000]), x), [16], [5536]],
    ["trapezoid", (x) => np.trapezoid(half([0.25, 0.25]), { x }), [-40000, 40000], [20000]],
    ["sum", (x) => np.sum(x, { initial: -60000 }), [60000, 60000], [60000]],
    ["bincount", (x) => np.bincount([0, 0, 0], { weights: x, length: 1 }), [60000, 60000, -60000], [60000]],
    ["std", np.std, [-300, 300], [300]],
    ["norm", linalg.norm, [300, 400], [500]],
    ["layerNorm", nn.layerNorm, [-300, 300], [-1, 1]],
  ])("%s", async (_, f, x, want) => {
    await expectHalf(prepare(f)(half(x)), want);
  });

  test("the gradient of an embedding counts every read of a row", async () => {
    const slope = grad((table, rows) => np.take(table, rows).sum());
    await expectHalf(prepare(slope)(half([1, 2]), np.zeros([4096], { dtype: "int32" })), [4096, 0]);
  });

  test("clipping survives squares that overflow float32", async () => {
    const clipped = prepare(firstUpdate(optim.clipByGlobalNorm(1)))([np.array([3e30]), np.array([4e30])]);
    await expectTensor(np.concatenate(clipped), { data: [0.6, 0.8] }, { rtol: 1e-6, atol: 0 });
  });
});

describe("the state of an optimizer for 16-bit parameters", () => {
  const gradient = half([0.5, -2]);
  const dtypesOf = (state) => tree.leaves(state).map(({ dtype }) => dtype);
  const threeSteps = (optimizer, state) =>
    lax.scan((before) => optimizer.update(gradient, before).reverse(), state, np.arange(3));

  test.each(["float32", "float16"])("keeps %s moments through a scan", async (dtype) => {
    const adam = optim.adam(0.01);
    const start = tree.map((x) => (x.ndim > 0 ? x.astype(dtype) : x), adam.init(gradient));
    const [state, updates] = threeSteps(adam, start);
    expect(dtypesOf(state)).toEqual(["int32", dtype, dtype]);
    await expectHalf(updates, [-0.01, 0.01, -0.01, 0.01, -0.01, 0.01]);
  });

  test("a piece of the user's gets the dtype of the gradients", async () => {
    const summing = { init: (params) => np.zerosLike(params), update: (x, sum) => [x, sum.add(x)] };
    const optimizer = optim.chain(optim.sgd(1), summing);
    const [state] = threeSteps(optimizer, optimizer.init(gradient));
    await expectHalf(state[1], [-1.5, 6]);
  });
});

test("centered rmsprop stays finite under a steady gradient", () => {
  const optimizer = optim.rmsprop(0.01, { centered: true });
  const gradient = np.linspace(1, 50, { num: 64 });
  const step = (state) => optimizer.update(gradient, state).reverse();
  expect(lax.scan(step, optimizer.init(gradient), np.arange(300))[1].data().every(Number.isFinite)).toBe(true);
});

describe("draws from bfloat16 weights", () => {
  const key = random.key(0);
  const shape = [100_000];
  const weights = np.ones([1000], { dtype: "bfloat16" });

  test("reach every entry", () => {
    expect(new Set(random.choice(key, 1000, { shape, p: weights }).data()).size).toBe(1000);
  });

  test("have the chance of a rare event", () => {
    const rare = 2 ** -10;
    const logits = np.array([0, Math.log(rare)], { dtype: "bfloat16" });
    const p = np.array(rare, { dtype: "bfloat16" });
    for (const draws of [random.categorical(key, logits, { shape }), random.bernoulli(key, { p, shape })]) {
      // Four standard deviations.
      expect(Math.abs(draws.sum().item() - rare * shape[0])).toBeLessThan(40);
    }
  });
});

test("choice never draws an entry of weight 0", () => {
  const p = Float32Array.from({ length: 100_000 }, (_, i) => (i % 10 === 3 ? Math.abs(Math.sin(i)) : 0));
  const drawn = random.choice(random.key(4), p.length, { shape: [1_000_000], p }).data();
  expect(drawn.filter((i) => p[i] === 0).length).toBe(0);
  const twoOf = (weights) => random.choice(random.key(0), 3, { shape: [2], replace: false, p: weights });
  expect([...twoOf([1, 0, 1]).data()].sort()).toEqual([0, 2]);
  expect(() => twoOf([1, 0, 0])).toThrow("have a weight above 0");
});
