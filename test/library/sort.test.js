import { checkGrads, jit, lax, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { modes, targets } from "../support/targets.js";
import { expectTensor, sample, tensorFrom } from "../support/tensors.js";

const AWKWARD = [NaN, 0, Infinity, -0, 2 ** -140, -Infinity, 0, -(2 ** -140), NaN, -0];

/** Many ties, with the awkward floats among them. */
const keysOf = (length) =>
  sample([length]).data.map((x, i) => (i % 3 ? Math.round(8 * x) : AWKWARD[(i / 3) % AWKWARD.length]));

/** The positions of each distinct value in turn. A typed array sorts NaN last, and a set takes -0 for 0. */
function orderOf(keys, descending) {
  const distinct = [...new Set(Float64Array.from(keys).sort())];
  if (descending) distinct.reverse();
  return distinct.flatMap((value) => keys.flatMap((key, i) => ([value].includes(key) ? i : [])));
}

describe.each(modes)("%s", (mode, prepare) => {
  test.each(mode === "webgpu" ? [33, 300] : [0, 1, 2, 64, 65, 128, 1000])(
    "a line of %i sorts stably",
    async (length) => {
      const keys = keysOf(length);
      const [up, down, values] = prepare((x) => [np.argsort(x), np.argsort(x, { descending: true }), np.sort(x)])(
        np.array(keys),
      );
      await expectTensor(up, { dtype: "int32", data: orderOf(keys) });
      await expectTensor(down, { data: orderOf(keys, true) });
      await expectTensor(values, { data: orderOf(keys).map((i) => keys[i]) });
    },
  );

  test.each([5, 70])("a middle axis of %i", async (length) => {
    const x = np.array(keysOf(6 * length), { shape: [2, length, 3] });
    const lines = x.transpose(0, 2, 1).reshape(6, length).toArray();
    const order = prepare((a) => np.argsort(a, { axis: 1 }).transpose(0, 2, 1))(x);
    await expectTensor(order, { data: lines.flatMap((line) => orderOf(line)) });
  });

  test("unsigned and bool keys", async () => {
    const sorted = prepare((xs) => xs.map((x) => np.sort(x, { axis: null })));
    const [words, flags] = sorted([np.array(Uint32Array.of(2 ** 31, 1, 2 ** 32 - 1, 0)), np.array([[true], [false]])]);
    await expectTensor(words, { data: [0, 1, 2 ** 31, 2 ** 32 - 1] });
    await expectTensor(flags, { dtype: "bool", shape: [2], data: [0, 1] });
  });
});

test.each(targets)("one compilation sorts every length on %s", async (target) => {
  const argsort = jit((x) => np.argsort(x), { target, specs: [spec("float32", ["rows", "n"])] });
  for (const length of [0, 1, 2, 3, 16, 17, 24, 25, 100]) {
    const keys = keysOf(length);
    await expectTensor(argsort(np.array([keys, keys.toReversed()])), {
      data: [keys, keys.toReversed()].flatMap((line) => orderOf(line)),
    });
  }
});

test.each([
  ["int8", Int8Array],
  ["uint16", Uint16Array],
  ["int32", Int32Array],
  ["uint32", Uint32Array],
])("long rows of %s sort by as many bytes as differ", (_, Type) => {
  const words = sample([200]).data.map((x) => Math.floor(x * 2 ** 40));
  const rows = [0, 0xff, 0xff00ff, 0xffff0000, 0x8000ffff, -1].map((mask) => Type.from(words, (word) => word & mask));
  const x = np.array(Type.from(rows.flatMap((row) => [...row])), { shape: [6, 200] });
  const [values, order] = jit((a) => [np.sort(a), np.argsort(a)])(x);
  expect(values.toArray()).toEqual(rows.map((row) => [...row.toSorted()]));
  expect(order.toArray()).toEqual(rows.map((row) => orderOf([...row])));
});

test("a long sort runs in a loop over small state, and under the debug options", () => {
  const data = Float32Array.from(sample([90]).data);
  const lowest = (x) => lax.foriLoop(0, 3, (i, sum) => sum.add(np.sort(x.mul(i)).get(0)), np.array(0));
  for (const options of [{}, { timeout: 60_000 }, { debug: { checkOutputNumerics: true, findNaN: true } }]) {
    expect(jit(lowest, options)(data).item()).toBeCloseTo(3 * Math.min(...data), 5);
  }
});

test("a large tensor sorts eagerly", () => {
  const data = Float32Array.from(sample([100_000]).data);
  expect(np.sort(data).data().join()).toBe(data.sort().join());
});

test("sort passes through vmap, loops and derivatives", async () => {
  const x = np.array([
    [3, 1, 2],
    [0.5, 4, -1],
  ]);
  await expectTensor(jit(vmap((column) => np.sort(column), { inAxes: 1 }))(x), { data: [0.5, 3, 1, 4, -1, 2] });
  const long = tensorFrom(sample([2, 80]));
  const sortRows = jit((rows) => lax.scan((_, row) => [null, np.sort(row)], null, rows)[1]);
  await expectTensor(sortRows(long), { data: long.toArray().flatMap((row) => row.sort((a, b) => a - b)) });
  checkGrads((a) => np.sort(a, { descending: true }).sin(), [x]);
});

test("bad options throw", () => {
  expectFailure(() => np.sort([1], { axis: 1 }), "invalid-axis");
  expectFailure(() => np.argsort([1], { kind: "quicksort" }), "invalid-option");
});
