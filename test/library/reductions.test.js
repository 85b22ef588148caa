import { readFileSync } from "node:fs";
import { grad, jit, lax, np, spec, trace, vjp, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const windows = JSON.parse(readFileSync(new URL("../fixtures/jax/windows.json", import.meta.url), "utf8"));
const tensor = ({ dtype, shape, data }) => np.array(data, { dtype, shape });
const COMPUTATIONS = {
  add: np.add,
  max: (p, q) => np.maximum(q, p),
  min: np.minimum,
  mul: np.multiply,
  blend: (p, q) => p.add(q).add(p.mul(q)),
};
const vector = spec("float32", ["n"]);

/** The composition of two maps `x -> scale * x + shift`, which does not commute. */
const compose = (first, then) => ({
  scale: first.scale.mul(then.scale),
  shift: first.shift.mul(then.scale).add(then.shift),
});

describe.each(targets)("on %s", (target) => {
  test.each(windows)("reduceWindow by $name agrees with JAX", async (c) => {
    const f = (x) => lax.reduceWindow(x, Number(c.initial), COMPUTATIONS[c.name], c.dimensions, c.options);
    await expectTensor(jit(f, { target })(tensor(c.operand)), c.out, CLOSE);
    if (!c.grads) return;
    const pullBack = jit((x, cotangent) => vjp(f, x)[1](cotangent)[0], { target });
    await expectTensor(pullBack(tensor(c.operand), tensor(c.cotangent)), c.grads[0], CLOSE);
  });

  test("lax.reduce takes trees", async () => {
    const best = ([x, i], [y, j]) => [np.maximum(x, y), np.where(y.greater(x), j, i)];
    const f = jit((x) => lax.reduce([x, np.arange(4)], [-Infinity, -1], best, [0])[1], { target });
    await expectTensor(f(np.array([1, 7, 7, 2])), { dtype: "int32", data: [1] });
  });

  test.each([[undefined], [[vector]]])("associativeScan keeps the order, with specs %j", async (specs) => {
    const f = (shift) =>
      lax.associativeScan(compose, { scale: np.full(shift.shape, 2), shift }, { reverse: true }).shift;
    const both = jit((x) => [f(x), grad((y) => f(y).sum())(x)], { target, specs });
    const [values, slopes] = both(np.array([1, 2, 3, 4, 5]));
    await expectTensor(values, { data: [129, 64, 31, 14, 5] });
    await expectTensor(slopes, { data: [1, 3, 7, 15, 31] });
  });

  test("the gradient of prod works for any number of factors", async () => {
    const f = jit(grad(np.prod), { target, specs: [vector] });
    await expectTensor(f(np.array([2, 0, 3])), { data: [0, 6, 0] });
    await expectTensor(f(np.array([2, 4, 3, 5])), { data: [60, 30, 40, 24] });
    await expectTensor(f(np.zeros([0])), { shape: [0], data: [] });
  });

  test("differences and windows take symbolic lengths", async () => {
    const f = jit(
      (x) => [
        np.diff(x),
        np.trapezoid(x),
        lax.reduceWindow(x, 0, np.add, [2], { padding: "SAME" }),
        np.cov(x, { bias: true }),
      ],
      { target, specs: [vector] },
    );
    const wanted = [
      [[3, 3], [8], [5, 11, 7], [6]],
      [[], [0], [5], [0]],
    ];
    for (const [i, x] of [[1, 4, 7], [5]].entries()) {
      for (const [j, got] of f(np.array(x)).entries()) await expectTensor(got, { data: wanted[i][j] });
    }
  });

  test.each([[undefined], [[vector]]])("unroll and batchSize change no result, with specs %j", async (specs) => {
    const digits = (x) =>
      lax.scan((total, digit) => [total.mul(10).add(digit), total], 0, x, { unroll: 2, reverse: true });
    const f = (x) => [...digits(x), grad((y) => digits(y)[0])(x), lax.map(np.square, x, { batchSize: 2 })];
    const wanted = [[54321], [5432, 543, 54, 5, 0], [1, 10, 100, 1000, 10000], [1, 4, 9, 16, 25]];
    for (const [i, got] of jit(f, { target, specs })(np.array([1, 2, 3, 4, 5])).entries())
      await expectTensor(got, { data: wanted[i] });
  });
});

test("associativeScan runs along any axis, under vmap too", () => {
  const x = np.array([
    [1, 2, 3],
    [4, 5, 6],
  ]);
  const wanted = [
    [1, 3, 6],
    [4, 9, 15],
  ];
  expect(lax.associativeScan(np.add, x, { axis: -1 }).toArray()).toEqual(wanted);
  expect(vmap((row) => lax.associativeScan(np.add, row))(x).toArray()).toEqual(wanted);
});

test("the graph of associativeScan grows with the logarithm of the length", () => {
  const size = (n) => trace((x) => lax.associativeScan(np.add, x), [spec("float32", [n])]).operations.length;
  expect(size(2 ** 20)).toBeLessThan(2.2 * size(2 ** 10));
});

test("unroll repeats the body", () => {
  const f = (unroll) => (x) => lax.foriLoop(0, 6, (i, y) => y.sin().add(i), x, { unroll });
  const sines = (unroll) => String(trace(f(unroll), [np.array(1)])).match(/= sin /g).length;
  expect([false, 3, 4, true].map(sines)).toEqual([1, 3, 5, 6]);
  expect(f(4)(1).item()).toBeCloseTo(
    [0, 1, 2, 3, 4, 5].reduce((y, i) => Math.sin(y) + i, 1),
    5,
  );
});

const x = np.ones([2, 3]);

test.each([
  [() => np.cumsum(x, { axis: 2 }), "invalid-axis", /np.cumsum/],
  [() => np.cumulativeSum(x), "invalid-axis", /needs the option axis/],
  [() => lax.cummax(x.greater(0)), "dtype-mismatch", /lax.cummax/],
  [() => np.nanmax(np.zeros([0])), "shape-mismatch", /np.nanmax/],
  [() => np.var(x, { ddof: 1, correction: 1 }), "invalid-option", /both/],
  [() => np.average(x, { weights: [1, 2, 3] }), "shape-mismatch", /weights/],
  [() => np.diff(x, { n: -1 }), "invalid-option", /option n/],
  [() => np.trapezoid(x, { x: [1, 2, 3, 4] }), "shape-mismatch", /np.trapezoid/],
  [() => np.cov(x, { fweights: [1, 0.5, 1] }), "dtype-mismatch", /fweights/],
  [() => lax.associativeScan(np.add, [1, 2]), "shape-mismatch", /np.array/],
  [() => lax.associativeScan(np.greater, x), "dtype-mismatch", /types that it takes/],
  [() => lax.reduceWindow(x, 0, np.add, [2]), "invalid-argument", /windowDimensions/],
  [() => lax.reduceWindow(x, 0, (p) => np.stack([p, p]), [1, 1]), "shape-mismatch", /scalar/],
  [() => lax.scan((c) => [c, null], 0, x, { unroll: -1 }), "invalid-option", /unroll/],
  [() => lax.map(np.sin, x, { batchSize: -1 }), "invalid-argument", /batchSize/],
])("%s is refused", (call, code, message) => {
  expectFailure(call, code, message);
});
