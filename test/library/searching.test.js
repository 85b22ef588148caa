import { grad, jit, lax, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";
import { expectTensor, sample } from "../support/tensors.js";

// Values and gradients recorded from JAX are in fixtures/jax/sorting.cases.json.

const ascending = (values) => values.toSorted((a, b) => a - b);
const wholeNumbers = (length) => sample([length]).data.map((x) => Math.round(4 * x) + 0);
const listsOf = (tensors) => tensors.map((tensor) => tensor.toArray());

test("eagerly, the data decides the shape", () => {
  const x = np.array(Int32Array.of(0, 3, 0, 1, 3, 0), { shape: [2, 3] });
  expect(listsOf(np.nonzero(x))).toEqual([
    [0, 1, 1],
    [1, 0, 1],
  ]);
  expect(listsOf(np.where(x.greater(1)))).toEqual([
    [0, 1],
    [1, 1],
  ]);
  expect(np.argwhere(x.greater(5)).shape).toEqual([0, 2]);
  expect(np.argwhere(3).shape).toEqual([1, 0]);
  expect(listsOf(np.uniqueCounts(x))).toEqual([
    [0, 1, 3],
    [3, 1, 2],
  ]);
  expect(np.unique([]).shape).toEqual([0]);
  expect(np.setdiff1d(x, [1]).toArray()).toEqual([0, 3]);
  expect(np.intersect1d([4, 5], [6], { size: 2 }).toArray()).toEqual([0, 0]);
  expect(np.bincount([1, 3, 1]).toArray()).toEqual([0, 2, 0, 1]);
  expect(np.bincount([], { minlength: 2 }).toArray()).toEqual([0, 0]);
  expect(grad((a) => np.unique(a).square().sum())(np.array([3, 1, 3])).toArray()).toEqual([6, 2, 0]);
});

describe.each(targets)("on %s", (target) => {
  test("one compilation searches every length", async () => {
    const queries = [-9, -1, 0, 0.5, 2, 9];
    const f = (x) => [
      np.searchsorted(np.sort(x), queries, { side: "right" }),
      np.isin(queries, x),
      np.unique(x, { size: 3, fillValue: 99 }),
      np.flatnonzero(x, { size: x.shape[0], fillValue: -1 }),
    ];
    const search = jit(f, { target, specs: [spec("float32", ["n"])] });
    for (const length of [0, 1, 2, 7, 40]) {
      const values = wholeNumbers(length);
      const [ranks, found, least, positions] = search(np.array(values));
      await expectTensor(ranks, { data: queries.map((q) => values.filter((x) => x <= q).length) });
      await expectTensor(found, { data: queries.map((q) => Number(values.includes(q))) });
      await expectTensor(least, { data: [...ascending([...new Set(values)]), 99, 99, 99].slice(0, 3) });
      const nonzero = values.flatMap((x, i) => (x ? i : []));
      await expectTensor(positions, { data: values.map((_, i) => nonzero[i] ?? -1) });
    }
  });

  test("order statistics and interpolation take symbolic lengths", async () => {
    const specs = [spec("float32", ["n"])];
    const line = (y) => np.interp(0.25, np.arange(y.shape[0]), y);
    const f = jit((x) => [np.median(x), lax.topK(x, 2)[0], grad(line)(x)], { target, specs });
    for (const length of [2, 5, 30]) {
      const values = wholeNumbers(length);
      const sorted = ascending(values);
      const [median, top, slopes] = f(np.array(values));
      await expectTensor(median, { data: [(sorted[(length - 1) >> 1] + sorted[length >> 1]) / 2] });
      await expectTensor(top, { data: sorted.toReversed().slice(0, 2) });
      await expectTensor(slopes, { data: values.map((_, i) => [0.75, 0.25][i] ?? 0) });
    }
  });

  test("interp gives the value of a knot at that knot, however large its neighbour is", async () => {
    const interp = jit((x, xp, fp) => np.interp(x, xp, fp), { target });
    await expectTensor(interp(np.array([1, 2]), np.array([1, 2]), np.array([1e8, 1])), { data: [1e8, 1] });
    await expectTensor(interp(np.array([2]), np.array([1, 2]), np.array([1e8, 1])), { data: [1] });
  });

  test("histogram takes a traced range, and refuses a reversed one", async () => {
    const counts = jit((x, low, high) => np.histogram(x, { bins: 2, range: [low, high] })[0], { target });
    await expectTensor(counts(np.array([0, 1, 3]), 0, 4), { data: [2, 1] });
    await expect(async () => counts(np.array([0, 1, 3]), 4, 0).read()).rejects.toThrow("must not start above its end");
  });

  test("each example of a batch has its own result", async () => {
    const f = (x) => [
      ...np.unique(x, { size: 2, returnCounts: true }),
      np.digitize(2, np.sort(x)),
      np.quantile(x, 0.25),
      np.histogram(x, { bins: 2 })[0],
    ];
    const results = jit(vmap(f), { target })(
      np.array([
        [3, 1, 3],
        [0, 2, 8],
      ]),
    );
    const expected = [
      [1, 3, 0, 2],
      [1, 2, 1, 1],
      [1, 2],
      [2, 1],
      [1, 2, 2, 1],
    ];
    for (const [i, data] of expected.entries()) await expectTensor(results[i], { data });
  });
});

describe.each(["interpreter", "wasm"])("wide and narrow keys on %s", (target) => {
  const order = (x) => jit((a) => np.argsort(a), { target })(x).toArray();
  const orderOf = (keys, compare) => [...keys.keys()].sort((i, j) => compare(keys[i], keys[j]));
  const byValue = (a, b) => (a < b ? -1 : a > b ? 1 : Number.isNaN(a) - Number.isNaN(b));

  test.each([9, 90])("a row of %i", (length) => {
    const small = wholeNumbers(length);
    const longs = BigInt64Array.from(small, (x, i) => (BigInt(x) << 60n) + (BigInt(i % 4) << 30n));
    expect(order(longs)).toEqual(orderOf(longs, byValue));
    const doubles = Float64Array.from(small, (x, i) => [NaN, -0, 0, -Infinity][i % 11] ?? x + (i % 3) * 2 ** -45);
    expect(order(doubles)).toEqual(orderOf(doubles, byValue));
    expect(jit((a) => lax.topK(a, 1)[1], { target })(doubles).toArray()).toEqual([0]);
    for (const dtype of ["float16", "bfloat16"])
      expect(order(np.array(small, { dtype }))).toEqual(orderOf(small, byValue));
    const pairs = small.map((x, i) => [x, -(i % 3)]);
    const complex = np.array(Float32Array.from(pairs.flat()), { dtype: "complex64" });
    expect(order(complex)).toEqual(orderOf(pairs, (a, b) => a[0] - b[0] || a[1] - b[1]));
  });

  test("a quantile that falls on an element is that element, however large", () => {
    const run = (f, values) => jit(f, { target })(Float32Array.from(values)).toArray();
    expect(run(np.median, [1, 2 ** 127, 2 ** 127])).toBe(2 ** 127);
    expect(run((x) => np.quantile(x, [0, 0.5, 1]), [Infinity, 2, -Infinity])).toEqual([-Infinity, 2, Infinity]);
  });

  test("searching and quantiles keep the dtype's precision", () => {
    const run = (f, ...args) => jit(f, { target })(...args);
    const big = 2n ** 60n;
    expect(run(np.searchsorted, BigInt64Array.of(big, big + 1n), BigInt64Array.of(big + 1n)).toArray()).toEqual([1]);
    expect(run((x) => np.quantile(x, 0.1), Float64Array.of(0, 1)).item()).toBe(0.1);
    expect(run(np.median, np.array([60000, 60000], { dtype: "float16" })).item()).toBe(60000);
    const complex = np.array(Float32Array.of(1, 2, 0, 5, 1, -1, 1, 2), { dtype: "complex64" });
    expect([...run((x) => np.unique(x, { size: 3 }), complex).data()]).toEqual([0, 5, 1, -1, 1, 2]);
    expect(run((x) => np.searchsorted(np.sort(x), x), complex).toArray()).toEqual([2, 0, 1, 2]);
  });
});

test("interp is exact at its knots, and has the slope of the last segment at the last one", () => {
  expect(np.interp([2], [1, 2], [1e8, 1]).toArray()).toEqual([1]);
  expect(np.interp([1, 2, 3], [1, 2, 3], [5, Infinity, 7]).toArray()).toEqual([5, Infinity, 7]);
  const slopes = grad((x, xp, fp) => np.interp(x, xp, fp), { argnums: [0, 1, 2] });
  const [dx, dxp, dfp] = listsOf(slopes(np.array(3), np.array([1, 3]), np.array([2, 8])));
  expect([dx, ...dxp, ...dfp].map((slope) => slope + 0)).toEqual([3, 0, -3, 0, 1]);
});

test("findNaN passes over a median", () => {
  expect(jit((x) => np.median(x), { debug: { findNaN: true } })(np.array([1, 2])).item()).toBe(1.5);
});

test.each([
  ["traced-value", () => vmap((x) => np.unique(x))(np.array([[1]]))],
  ["shape-mismatch", () => np.nonzero(1)],
  ["shape-mismatch", () => np.searchsorted([[1]], 1)],
  ["shape-mismatch", () => np.interp(0, [1, 2], [1])],
  ["shape-mismatch", () => lax.sort([np.array([1]), np.array([1, 2])])],
  ["invalid-argument", () => lax.topK([1, 2], 3)],
  ["invalid-argument", () => np.median([])],
  ["invalid-argument", () => np.unique([1], { size: -1 })],
  ["invalid-option", () => lax.sort([1], { numKeys: 2 })],
  ["invalid-option", () => np.quantile([1], 0.5, { method: "hazen" })],
  ["invalid-option", () => np.quantile([1], 0.5, { weights: [1] })],
  ["invalid-option", () => np.argsort(np.zeros([300]), { dtype: "uint8" })],
  ["invalid-option", () => np.histogram([1, 2], { range: [3, 0] })],
  ["invalid-option", () => np.histogramBinEdges([1, 2], { range: [3, 0] })],
  ["invalid-index", () => np.partition([1, 2], 2)],
])("bad input is a %s: %s", (code, action) => {
  expectFailure(action, code);
});

test("the gradient of partition reaches each element once", () => {
  const slopes = grad((x) => np.partition(x, 2).mul([1, 2, 3, 4, 5, 6]).sum());
  expect(slopes(np.array([3, 1, 4, 1.5, 9, 2])).toArray()).toEqual([6, 1, 5, 2, 4, 3]);
  expect(ascending(slopes(np.full([6], 5)).toArray())).toEqual([1, 2, 3, 4, 5, 6]);
});
