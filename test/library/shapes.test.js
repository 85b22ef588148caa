import { grad, jit, lax, np, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";

// What the cases recorded from JAX cannot hold: the order of einsum, traced arguments, methods and errors.

const ints = (data) => np.array(data, { dtype: "int32" });
const x = np.array([
  [1, 2, 3],
  [4, 5, 6],
]);

describe("the order of einsum", () => {
  /** The shapes of the matrix products of a chain of matrices with these sizes. */
  function products(sizes, options) {
    const shapes = sizes.slice(1).map((size, i) => [sizes[i], size]);
    const f = (...factors) => np.einsum(...factors.flatMap((factor, i) => [factor, [i, i + 1]]), options);
    const text = String(
      trace(
        f,
        shapes.map((shape) => np.zeros(shape)),
      ),
    );
    return [...text.matchAll(/= matmul .*: f32\[(\d+), (\d+)\]/g)].map(([, rows, columns]) => rows * columns);
  }

  test("is the cheapest for few operands", () => {
    // The matrix chain of Cormen et al., whose best order is (A (B C)) ((D E) F).
    const best = [35 * 5, 30 * 5, 5 * 20, 5 * 25, 30 * 25];
    expect(products([30, 35, 15, 5, 10, 20, 25]).sort()).toEqual(best.sort());
  });

  test("never multiplies two matrices of a long chain that ends in a vector", () => {
    expect(products([...Array(30).fill(16), 1])).toEqual(Array(29).fill(16));
  });

  test("is left to right when asked", () => {
    expect(products([8, 8, 8, 1], { optimize: false })).toEqual([64, 8]);
  });
});

test("shifts and counts may differ between the examples of a batch", () => {
  const rolled = jit(vmap((row, shift) => np.roll(row, shift)))(x, ints([1, -4]));
  expect(rolled.toArray()).toEqual([
    [3, 1, 2],
    [5, 6, 4],
  ]);
  const repeat = (row, counts) => np.repeat(row, counts, { totalRepeatLength: 4 });
  expect(
    jit(vmap(repeat))(
      x,
      ints([
        [2, 0, 2],
        [0, 3, 1],
      ]),
    ).toArray(),
  ).toEqual([
    [1, 1, 3, 3],
    [5, 5, 5, 6],
  ]);
});

test("counts and cuts that are known need no length, even under jit and grad", () => {
  const counts = ints([2, 0, 1]);
  const repeat = (y) => np.repeat(y, counts, { axis: 1 });
  expect(jit(repeat)(x).toArray()).toEqual([
    [1, 1, 3],
    [4, 4, 6],
  ]);
  expect(grad((y) => repeat(y).sum())(x).toArray()).toEqual([
    [2, 0, 1],
    [2, 0, 1],
  ]);
  expect(np.split(x, ints([1]), { axis: 1 }).map((part) => part.shape)).toEqual([
    [2, 1],
    [2, 2],
  ]);
});

test("at takes a mode", () => {
  expect(x.at(":", [-1, 3]).get({ mode: "fill", fillValue: 9 }).toArray()).toEqual([
    [3, 9],
    [6, 9],
  ]);
  expect(x.at(2).get({ mode: "fill" }).toArray()).toEqual([NaN, NaN, NaN]);
  expect(x.at(0, [-1, 7]).get().toArray()).toEqual([3, 3]);
  expect(x.at(5, [-9, 7]).add(10, { mode: "clip" }).toArray()).toEqual([
    [1, 2, 3],
    [14, 5, 16],
  ]);
  expect(x.at(0, [-1, 1]).set(0, { wrapNegativeIndices: false }).toArray()).toEqual([
    [1, 0, 3],
    [4, 5, 6],
  ]);
});

test("axes may be given as numbers to a convolution", () => {
  const signal = np.arange(4).reshape(1, 4, 1);
  const kernel = ints([1, 10]).reshape(2, 1, 1);
  const dimensionNumbers = [
    [0, 2, 1],
    [2, 1, 0],
    [0, 2, 1],
  ];
  expect(lax.convGeneralDilated(signal, kernel, [1], "VALID", { dimensionNumbers }).toArray()).toEqual([
    [[10], [21], [32]],
  ]);
});

test("the small helpers of shapes", () => {
  expect(np.broadcastShapes([2, 1], 3)).toEqual([2, 3]);
  expect(np.broadcastArrays(x, 7)[1].toArray()).toEqual([
    [7, 7, 7],
    [7, 7, 7],
  ]);
  expect([np.atleast1d(1), np.atleast2d([1, 2]), np.atleast3d([1, 2])].map(({ shape }) => shape)).toEqual([
    [1],
    [1, 2],
    [1, 2, 1],
  ]);
  expect(np.matrixTranspose(np.fliplr(np.flipud(x))).toArray()).toEqual([
    [6, 3],
    [5, 2],
    [4, 1],
  ]);
  expect(x.get(...np.diagIndices(2)).toArray()).toEqual([1, 5]);
  expect([...x.ravel({ order: "F" }).data()]).toEqual([1, 4, 2, 5, 3, 6]);
});

// biome-ignore format: a table
test.each([
  ["name 2 operands, but it got 1", "invalid-argument", () => np.einsum("ij,jk", x)],
  ['size 3 for the label "j", and then 2', "shape-mismatch", () => np.einsum("ij,jk", x, x)],
  ["operand 0, which has 2 axes", "shape-mismatch", () => np.einsum("ijk", x)],
  ["which no operand has", "invalid-argument", () => np.einsum("ij->k", x)],
  ['"i" twice', "invalid-argument", () => np.einsum("ij->ii", x)],
  ['has "."', "invalid-argument", () => np.einsum("i..", x)],
  ["leaves 2 terms", "invalid-option", () => np.einsum("ij,ij", x, x, { optimize: [] })],
  ['np.einsum has no option "axis"', "invalid-option", () => np.einsum("ij", x, { axis: 0 })],
  ["no use for the option constantValues", "invalid-option", () => np.pad(x, 1, { mode: "edge", constantValues: 1 })],
  ["which is empty", "shape-mismatch", () => np.pad(np.zeros([0]), 1, { mode: "wrap" })],
  ["totalRepeatLength", "traced-value", () => jit(np.repeat)(x, ints([2]))],
  ["cannot be negative", "invalid-argument", () => np.repeat(x, [1, -1], { axis: 0 })],
  ["each of 3 entries", "shape-mismatch", () => np.repeat(x, [1, 1], { axis: 1 })],
  ["np.hstack", "shape-mismatch", () => np.hstack([x, x.T])],
  ["np.cross", "shape-mismatch", () => np.cross([1], [1, 2, 3])],
  ["np.diagonal got an axis twice", "invalid-axis", () => np.diagonal(x, { axis1: 1 })],
  ["precision of np.dot", "invalid-option", () => np.dot(1, 2, { precision: "best" })],
  ["batch of 3", "shape-mismatch", () => lax.convGeneralDilated(np.ones([3, 1]), np.ones([2, 1]), [], [], { batchGroupCount: 2 })],
])("an error says %s", (words, code, f) => expectFailure(f, code, words));

test("ranges keep the precision of their dtype", () => {
  expect(np.arange(2 ** 40, 2 ** 40 + 2, { dtype: "int64" }).toArray()).toEqual([2n ** 40n, 2n ** 40n + 1n]);
  expect(np.arange(-300, 2, { dtype: "bfloat16" }).get(-1).item()).toBe(1);
  expect(np.linspace(0, 0.1, { num: 2, dtype: "float64" }).toArray()).toEqual([0, 0.1]);
});
