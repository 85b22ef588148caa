import { jit, lax, np, parseIR, spec, trace } from "tracefuse";
import { describe, expect, test, vi } from "vitest";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const int = (values) => np.array(values, { dtype: "int32" });
const grid = () => np.arange(12).reshape([3, 4]);

describe.each(modes)("%s", (_, prepare) => {
  test("scan carries a tree, and stacks outputs in either direction", async () => {
    const step = (state, { a, b }) => [{ total: state.total.add(a.mul(b)) }, state.total];
    const f = (a, b) => [false, true].map((reverse) => lax.scan(step, { total: 0 }, { a, b }, { reverse }));
    const [[last, forwards], [, backwards]] = prepare(f)(np.array([1, 2, 3]), np.array([10, 20, 30]));
    await expectTensor(last.total, { data: [140], shape: [] });
    await expectTensor(forwards, { data: [0, 10, 50] });
    await expectTensor(backwards, { data: [130, 90, 0] });
  });

  test("a while loop with a branch in it counts Collatz steps", async () => {
    const next = (n) =>
      lax.cond(
        np.remainder(n, 2),
        () => n.mul(3).add(1),
        () => np.floorDivide(n, 2),
      );
    const f = (start) =>
      lax.whileLoop(
        ([n]) => n.greater(1),
        ([n, steps]) => [next(n), steps.add(1)],
        [start, 0],
      )[1];
    await expectTensor(prepare(f)(int(27)), { data: [111] });
  });

  test("foriLoop takes traced bounds, and updates its state in place", async () => {
    const f = (x, n) => lax.foriLoop(1, n, (i, sums) => sums.at(i).add(sums.get(i.sub(1))), x);
    const run = prepare(f);
    await expectTensor(run(np.array([1, 2, 3, 4]), 3), { data: [1, 3, 6, 4] });
    await expectTensor(run(np.array([1, 2, 3, 4]), -2), { data: [1, 2, 3, 4] });
  });

  test("switch clamps its index", async () => {
    const f = prepare((i, x) => lax.switch(i, [(v) => v.neg(), (v) => v.square(), () => 7], x));
    for (const [index, wanted] of [
      [-1, -3],
      [1, 9],
      [5, 7],
    ]) {
      await expectTensor(f(index, 3), { data: [wanted] });
    }
  });

  test("dynamic slices count from the end and clamp", async () => {
    const f = prepare((x, i, j) => [
      lax.dynamicSlice(x, [i, j], [2, 2]),
      lax.dynamicUpdateSlice(x, [[-1, -2]], [i, j]),
    ]);
    const [block, updated] = f(grid(), 2, -3);
    await expectTensor(block, { data: [5, 6, 9, 10], shape: [2, 2] });
    await expectTensor(updated, { data: [0, 1, 2, 3, 4, 5, 6, 7, 8, -1, -2, 11], dtype: "int32" });
  });
});

test("the slices along one axis", () => {
  expect(lax.dynamicSliceInDim(grid(), int(9), 1, { axis: 1 }).toArray()).toEqual([[3], [7], [11]]);
  expect(lax.dynamicIndexInDim(grid(), -1, { keepdims: false }).toArray()).toEqual([8, 9, 10, 11]);
  expect(lax.dynamicIndexInDim(grid(), -1, { allowNegativeIndices: false }).toArray()).toEqual([[0, 1, 2, 3]]);
  expect(lax.dynamicUpdateSliceInDim(np.zeros([3]), [1, 2], 5, 0).toArray()).toEqual([0, 1, 2]);
  expect(lax.dynamicSlice(grid(), int([1, 2]), [1, 1]).item()).toBe(6);
});

test("scan takes xs or a length in its options, and may be empty", () => {
  const double = (x) => [x.mul(2), x];
  expect(lax.scan(double, 1, null, { length: 3 })[1].toArray()).toEqual([1, 2, 4]);
  expect(lax.scan(double, 1, { length: 3, reverse: true })[1].toArray()).toEqual([4, 2, 1]);
  expect(lax.scan((sum, x) => [sum.add(x), null], 0, { xs: np.array([1, 2]) })[0].item()).toBe(3);
  const [state, ys] = lax.scan(double, np.ones([2]), null, { length: 0 });
  expect([state.toArray(), ys.shape]).toEqual([
    [1, 1],
    [0, 2],
  ]);
  expect(lax.map((row) => ({ sum: row.sum() }), grid()).sum.toArray()).toEqual([6, 22, 38]);
});

test("an eager loop sees the present value of what it closes over", () => {
  for (const scale of [2, 3, 4]) {
    const small = np.array(scale);
    const large = np.full([2000], scale);
    const weights = np.array(new Float32Array(2000).fill(scale));
    const inlined = jit((x) => x.add(weights.get(x.astype("int32"))));
    expect(lax.foriLoop(0, 2, (_, x) => inlined(x.mul(small)).add(large.mean()), 0).item()).toBe(
      2 * scale * (scale + 1),
    );
  }
});

describe.each(modes.slice(0, 2))("a number as loop state, %s", (_, prepare) => {
  const cases = {
    "stays a float among numbers": [
      () =>
        lax.whileLoop(
          (i) => i.less(10),
          (i) => i.add(1),
          0,
        ),
      "float32",
      10,
    ],
    "becomes the integer that it is added to": [(n) => lax.foriLoop(0, 5, (i, sum) => sum.add(i), n), "int32", 10],
    "follows another state": [(n) => lax.foriLoop(0, 4, (i, [a, b]) => [a.add(i), b.add(a)], [n, 0])[1], "int32", 4],
    "is a float once the body makes it one": [
      (n) => lax.foriLoop(0, 3, (i, x) => x.add(i).mul(0.5), n),
      "float32",
      1.25,
    ],
    "is an integer as an index": [
      (n) =>
        lax.whileLoop(
          (i) => np.array([3, 2, 0, 1]).get(i).greater(0),
          (i) => i.add(1),
          n,
        ),
      "int32",
      2,
    ],
    "is an integer when an index is made of it": [
      (n) => lax.foriLoop(0, 2, (_, [i, x]) => [i.add(1), x.add(np.array([1, 2, 4]).get(i.add(1)))], [n, 0])[1],
      "float32",
      6,
    ],
  };
  test.each(Object.entries(cases))("%s", async (_, [f, dtype, value]) => {
    await expectTensor(prepare(f)(0), { data: [value], dtype }, CLOSE);
  });

  test("a number from a branch takes the dtype of the other's tensor", async () => {
    const f = (p) =>
      lax.cond(
        p.greater(0),
        () => 5,
        (k) => int(1).add(k),
        2,
      );
    await expectTensor(prepare(f)(np.array(1)), { data: [5], dtype: "int32" });
    await expectTensor(prepare(f)(np.array(0)), { data: [3], dtype: "int32" });
  });
});

test("loops over symbolic sizes compile once, and their IR reads back", async () => {
  const f = (x) =>
    lax.foriLoop(0, x.shape[0], (i, sum) => sum.add(lax.dynamicIndexInDim(x, i).sum()), lax.map(np.square, x).sum());
  const specs = [spec("float32", ["n"])];
  const text = String(trace(f, specs));
  expect(String(parseIR(text))).toBe(text);
  const run = jit(f, { specs });
  await expectTensor(run(np.array([1, 2])), { data: [8] });
  await expectTensor(run(np.array([1, 2, 3])), { data: [20] });
});

describe("mistakes", () => {
  const x = () => np.zeros([2]);
  const keep = (state) => [state, null];
  test.each([
    [
      () => lax.foriLoop(0, 2, (_, s) => ({ v: np.concatenate([s.v, s.v]) }), { v: x() }),
      "shape-mismatch",
      "state.v goes in as float32 [2] and comes out as float32 [4]",
    ],
    [() => lax.foriLoop(0, 2, (_, s) => s.mul(0.5), int(1)), "dtype-mismatch", "astype"],
    [() => lax.foriLoop(0, 2, (_, s) => [s, s], x()), "tree-mismatch", "should be a tensor"],
    [() => lax.foriLoop(0, 2, () => {}, [x()]), "tree-mismatch", "an array of 1"],
    [() => lax.foriLoop(0, 2.5, (_, s) => s, 0), "invalid-index", "integers"],
    [
      () =>
        lax.whileLoop(
          (s) => s.less(1),
          (s) => s,
          x(),
        ),
      "shape-mismatch",
      "np.any",
    ],
    [() => lax.scan((s) => s, x(), x()), "tree-mismatch", "[state, y]"],
    [() => lax.scan(keep, 0, [x(), np.zeros([3])]), "shape-mismatch", "xs[0] has 2 and xs[1] has 3"],
    [() => lax.scan(keep, 0, x(), { length: 3 }), "shape-mismatch", "length is 3"],
    [() => lax.scan(keep, 0, [1, 2]), "shape-mismatch", "np.array"],
    [() => lax.scan(keep, 0, null), "invalid-argument", "length"],
    [() => lax.scan(keep, 0, x(), { unrolled: 2 }), "invalid-option", "unrolled"],
    [() => lax.cond(true, x, () => np.zeros([3])), "shape-mismatch", "float32 [3] in falseFun"],
    [() => lax.cond(true, () => [x()], x), "tree-mismatch", "trueFun"],
    [() => lax.cond(x(), x, x), "shape-mismatch", "np.where"],
    [() => lax.switch(0, []), "invalid-argument", "at least one"],
    [() => lax.dynamicSlice(x(), [0], [3]), "shape-mismatch", "cannot fit"],
    [() => lax.dynamicUpdateSlice(x(), int([1]), [0]), "dtype-mismatch", "astype"],
  ])("%#: $1", (action, code, text) => {
    expect(expectFailure(action, code, text).position.file).toMatch(/control-flow\.test\.js$/);
  });

  test("unrolling a long loop warns once, with the line", () => {
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    const unrolled = (count) => (value) => Array.from({ length: count }).reduce((y) => np.sin(y), value);
    for (const count of [9000, 10_500, 10_500]) trace(unrolled(count), [x()]);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/lax\.scan[\s\S]*control-flow\.test\.js:\d+/)]]);
    warn.mockRestore();
  });
});
