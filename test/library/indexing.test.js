import { grad, jit, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectLikeNaive } from "../support/derivatives.js";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { expectTensor, sample, sizeOf, tabulate, tensorFrom } from "../support/tensors.js";

const SHAPE = [3, 4, 5];
const at = (i, j, k) => (i * 4 + j) * 5 + k;
const counting = (shape) => np.arange(sizeOf(shape)).reshape(shape);

// An index into SHAPE, the shape that NumPy gives, and the offset that each element comes from.
// biome-ignore format: a table
const FORMS = [
  [[], [3, 4, 5], at],
  [[1], [4, 5], (j, k) => at(1, j, k)],
  [[-1, 2, -2], [], () => at(2, 2, 3)],
  [["1:", "::2"], [2, 2, 5], (i, j, k) => at(i + 1, 2 * j, k)],
  [["...", "-2:0:-2"], [3, 4, 2], (i, j, k) => at(i, j, 3 - 2 * k)],
  [["::-1", "...", 0], [3, 4], (i, j) => at(2 - i, j, 0)],
  [[null, 0, null, { start: 1, stop: -1 }, "...", null], [1, 1, 2, 5, 1], (_a, _b, j, k) => at(0, j + 1, k)],
  [[null, "...", null], [1, 3, 4, 5, 1], (_, i, j, k) => at(i, j, k)],
  [[":", "3:1"], [3, 0, 5], at],
  [[[2, 0, -1]], [3, 4, 5], (n, j, k) => at([2, 0, 2][n], j, k)],
  [[":", Uint8Array.of(3, 3, 1)], [3, 3, 5], (i, n, k) => at(i, [3, 3, 1][n], k)],
  [[":", [[0], [3]], [4, 1, 4]], [3, 2, 3], (i, m, n) => at(i, [0, 3][m], [4, 1, 4][n])],
  [[[0, 2], "1:", [4, 1]], [2, 3], (n, j) => at([0, 2][n], j + 1, [4, 1][n])],
  [[1, ":", [4, 0]], [2, 4], (n, j) => at(1, j, [4, 0][n])],
  [["::-2", 1, [4, 0, 0]], [2, 3], (i, n) => at(2 - 2 * i, 1, [4, 0, 0][n])],
  [[":", [1, 2], null, [0, 3]], [2, 3, 1], (n, i) => at(i, [1, 2][n], [0, 3][n])],
  [[":", [1, 2], "...", [0, 3]], [2, 3], (n, i) => at(i, [1, 2][n], [0, 3][n])],
  [[null, ":", [[1, 2]], "1:4"], [1, 3, 1, 2, 3], (_a, i, _b, n, k) => at(i, [1, 2][n], k + 1)],
  [[":", []], [3, 0, 5], at],
  [[[true, false, true]], [2, 4, 5], (n, j, k) => at(2 * n, j, k)],
  [[[true, false, true], ":", [1, 2]], [2, 4], (n, j) => at(2 * n, j, n + 1)],
  [[":", np.eye(4, { M: 5, k: 2, dtype: "bool" })], [3, 3], (i, n) => at(i, n, n + 2)],
  [[true, 1], [1, 4, 5], (_, j, k) => at(1, j, k)],
  [[false], [0, 3, 4, 5], at],
].map(([index, shape, source]) => [JSON.stringify(index), index, tabulate(shape, (place) => source(...place))]);

const UPDATES = { set: (_, b) => b, add: (a, b) => a + b, mul: (a, b) => a * b, min: Math.min, max: Math.max };

function naiveUpdate(update, x, offsets, values) {
  const data = [...x.data];
  for (const [i, offset] of offsets.entries()) data[offset] = UPDATES[update](data[offset], values.data[i]);
  return { shape: x.shape, data };
}

/** Python's `list(range(size))[start:stop:step]`. */
function pythonSlice(size, start, stop, step) {
  const [least, most] = step > 0 ? [0, size] : [-1, size - 1];
  const clamp = (bound, usual) =>
    bound === null ? usual : Math.min(Math.max(bound < 0 ? bound + size : bound, least), most);
  const [from, to] = step > 0 ? [clamp(start, least), clamp(stop, most)] : [clamp(start, most), clamp(stop, least)];
  const positions = [];
  for (let i = from; step > 0 ? i < to : i > to; i += step) positions.push(i);
  return positions;
}

test("every slice takes what Python's does", () => {
  const bounds = [null, -7, -5, -2, -1, 0, 1, 3, 5, 7];
  for (const size of [0, 1, 5])
    for (const start of bounds)
      for (const stop of bounds)
        for (const step of [-3, -1, 1, 2]) {
          const text = `${start ?? ""}:${stop ?? ""}:${step}`;
          expect(np.arange(size).get(text).toArray(), text).toEqual(pythonSlice(size, start, stop, step));
        }
});

describe.each(modes)("%s", (_, prepare) => {
  test.each(FORMS)("get %s", (_, index, want) => expectTensor(prepare((x) => x.get(...index))(counting(SHAPE)), want));

  test.each(FORMS)("at %s", async (_, index, { shape, data: offsets }) => {
    const x = sample(SHAPE, 1);
    const values = sample(shape, 2);
    const both = prepare((a, b) => [a.at(...index).set(b), a.at(...index).max(b)]);
    const [replaced, raised] = both(tensorFrom(x), tensorFrom(values));
    await expectTensor(replaced, naiveUpdate("set", x, offsets, values));
    await expectTensor(raised, naiveUpdate("max", x, offsets, values));
  });

  test.each(Object.keys(UPDATES))("%s and its derivatives, with repeated and dropped indices", (update) => {
    const rows = [1, 3, 1, 9, -1, 1, -7];
    const offsets = rows.flatMap((row) =>
      [2, 0].map((column) => (row < -4 || row > 3 ? "dropped" : ((row + 4) % 4) * 3 + column)),
    );
    const f = (x, values) => x.at(rows, "::-2")[update](values);
    return expectLikeNaive(prepare, f, (x, values) => naiveUpdate(update, x, offsets, values), [
      sample([4, 3], 1),
      sample([7, 2], 2),
    ]);
  });

  test("derivatives of a read add up where it repeats", () =>
    expectLikeNaive(
      prepare,
      (x) => x.get("::-2", [1, 1, -1]),
      (x) => tabulate([2, 3], ([i, n]) => x.data[(2 - 2 * i) * 4 + [1, 1, 3][n]]),
      [sample([3, 4])],
    ));

  test("out of range, reads clamp and updates are dropped", async () => {
    const f = (x) => [x.get(9), x.get(-9), x.get([9, -9, -1]), x.at(9).set(7), x.at(-9).add(7), x.at([9, 0]).set(7)];
    const results = prepare(f)(np.array([1, 2, 3]));
    const wanted = [[3], [1], [3, 1, 3], [1, 2, 3], [1, 2, 3], [7, 2, 3]];
    for (const [i, data] of wanted.entries()) await expectTensor(results[i], { data });
  });

  test("an index may be a number or an integer tensor that is passed in", async () => {
    const f = prepare((x, i) => [x.get(":", i), x.at(":", i).add(10)]);
    for (const i of [2, -1, np.array(2, { dtype: "uint8" }), np.array(-1, { dtype: "int32" })]) {
      const [column, updated] = f(counting([2, 3]), i);
      await expectTensor(column, { shape: [2], data: [2, 5] });
      await expectTensor(updated, { dtype: "int32", data: [0, 1, 12, 3, 4, 15] });
    }
  });

  test("values broadcast, and may have extra axes of size 1", async () => {
    const f = prepare((x) => x.at("1:", [0, 2]).set([[[7], [8]]]));
    await expectTensor(f(np.zeros([3, 3])), { data: [0, 0, 0, 7, 0, 7, 8, 0, 8] });
  });

  test("updates of bools are logical, and those of narrow integers wrap", async () => {
    const f = prepare((flags, bytes) => [
      flags.at([0, 0, 1]).add(true),
      flags.at("1:").mul(false),
      bytes.at([0, 0]).add(Uint8Array.of(100)),
    ]);
    const [either, both, wrapped] = f(np.array([false, true, true]), np.array(Uint8Array.of(100, 1)));
    await expectTensor(either, { dtype: "bool", data: [1, 1, 1] });
    await expectTensor(both, { dtype: "bool", data: [0, 0, 0] });
    await expectTensor(wrapped, { dtype: "uint8", data: [44, 1] });
  });

  test("a tensor iterates over its first axis", async () => {
    await expectTensor(prepare(([x, v]) => x.sub(v))(counting([2, 3])), { shape: [3], data: [-3, -3, -3] });
  });
});

test("integers and slices are not gathers", () => {
  const { operations } = trace((x) => x.get(1, "::-2", null, "1:"), [spec("float32", SHAPE)]);
  expect(operations.map(({ kind }) => kind)).toEqual(["reverse", "slice", "reshape"]);
});

test("a mask may be computed under grad and under jit", () => {
  const f = (x) => x.get(x.greater(0)).square().sum();
  expect(grad(f)(np.array([-1, 2, 3])).toArray()).toEqual([0, 4, 6]);
  expect(jit(f)(np.array([-1, 2, 3])).item()).toBe(13);
});

test("bad indices are refused", () => {
  const x = counting([2, 3]);
  expectFailure(() => x.get(0, 0, 0), "invalid-index", "3 axes, but the shape is [2, 3]");
  expectFailure(() => x.get("...", "..."), "invalid-index", "only one");
  for (const index of [0.5, "1", "a:b", "1:2:3:4", undefined, [0.5], np.ones([1]), "::0"]) {
    expectFailure(() => x.get(index), "invalid-index", "get");
  }
  expectFailure(() => x.get({ end: 1 }), "invalid-option", '"end"');
  expectFailure(() => x.get([true]), "shape-mismatch", "mask of [1]");
  expectFailure(() => x.get([0, 1], [0, 1, 2]), "shape-mismatch", "[2] and [3]");
  expectFailure(() => np.zeros([0]).get(0), "invalid-index", "size 0");
  expectFailure(() => x.at(0).set([1, 2]), "shape-mismatch", "[2] to [3]");
  expectFailure(() => x.at(0).set(0.5), "number-out-of-range", "int32");
  expectFailure(() => x.at(0).add(np.ones([3])), "dtype-mismatch", "astype");
  expectFailure(() => jit((a, value) => a.at(0).set(value))(x, 0.5), "dtype-mismatch", "astype");
  expectFailure(() => jit((a, stop) => a.get({ stop }))(x, 1), "traced-value", "staticArgnums");
});

test("many updates of one bfloat16 element are summed in float32", () => {
  const places = np.zeros([512], { dtype: "int32" });
  expect(np.zeros([1], { dtype: "bfloat16" }).at(places).add(1).toArray()).toEqual([512]);
});
