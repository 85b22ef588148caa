import { debug, jit, np, spec } from "tracefuse";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { expectFailure } from "../support/errors.js";

const N = 2 ** 16;
const ramp = () => Float32Array.from({ length: N }, (_, i) => i);

/** Whether the elements of `x` are neither in wasm memory nor in an array. */
const isDropped = (x) => !x.source.block && !x.source.immutableArray;

function expectValues(x, at) {
  expect(x.data().findIndex((value, i) => value !== at(i))).toBe(-1);
}

// With the clock stopped, every call counts as quick.
beforeEach(() => void vi.spyOn(performance, "now").mockReturnValue(0));
afterEach(() => void vi.restoreAllMocks());

test.each([
  ["eagerly", (x, k) => x.add(k)],
  ["under jit", jit((x, k) => x.add(k))],
])("%s, a result that the next call replaces is not copied, and keeps its values", (_, add) => {
  const x = np.array(ramp());
  const results = [1, 2, 3].map((k) => add(x, k));
  results[2].data().fill(-1);
  add(x, 4);
  expect(results.map(isDropped)).toEqual([true, true, true]);
  expectValues(results[0].mul(results[1]).sub(results[0].mul(results[1])), () => 0);
  for (const [k, result] of results.entries()) expectValues(result, (i) => i + k + 1);
});

test("a dropped result outlives its input, whether that is disposed or donated", () => {
  const double = jit((x) => x.mul(2));
  const negate = jit((x) => x.neg(), { donateArgnums: 0 });
  const inputs = [np.array(ramp()), np.array(ramp())];
  const results = inputs.map((x) => double(x));
  double(np.zeros([N]));
  inputs[0].dispose();
  negate(inputs[1]);
  double.clearCache();
  expect(results.map(isDropped)).toEqual([true, true]);
  expectValues(results[0], (i) => 2 * i);
  expectValues(negate(results[1]), (i) => -2 * i);
  expectFailure(() => results[1].data(), "disposed-tensor");
});

test("a result does not follow later changes to a typed array", () => {
  const double = jit((x) => x.mul(2));
  const array = ramp();
  const first = double(array);
  double(array.fill(7));
  expectValues(first, (i) => 2 * i);
});

test("each of several results is restored, at the sizes of its own call", () => {
  const f = jit((x) => [x.add(1), x.mul(3)], { specs: [spec("float32", ["n"])] });
  const [sum, product] = f(np.array(ramp()));
  f(np.ones([2 * N]));
  expect([sum, product].map(isDropped)).toEqual([true, true]);
  expectValues(product, (i) => 3 * i);
  expectValues(sum, (i) => i + 1);
  expect(sum.data()).toHaveLength(N);
});

test("a chain of calls keeps every state, and no recipe grows with it", () => {
  const step = jit((x) => x.add(1));
  const states = [np.array(ramp())];
  for (let i = 0; i < 30; i++) states.push(step(states.at(-1)));
  expect(Math.max(...states.map((x) => x.source.recipe?.calls ?? 0))).toBe(8);
  for (const [k, state] of states.entries()) expectValues(state, (i) => i + k);
});

test("a function that prints is not run again", () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  const f = jit((x) => {
    debug.print("called {}", x.sum());
    return x.add(1);
  });
  const x = np.array(ramp());
  const [first] = [f(x), f(x)];
  expectValues(first, (i) => i + 1);
  expect(log).toHaveBeenCalledTimes(2);
});

test("a result is copied if its call was slow, or its inputs are much larger", () => {
  const total = jit((x) => x.sum(0));
  expect(total(np.array(new Float32Array(4 * N)).reshape(4, N)).source.recipe).toBeUndefined();
  let now = 0;
  performance.now.mockImplementation(() => (now += 10));
  expect(jit(np.negative)(np.array(ramp())).source.recipe).toBeUndefined();
});

test("wasm memory stays bounded in a loop that never disposes", () => {
  const x = np.array(ramp());
  const { heap } = x.add(1).source.block;
  const { budget } = heap;
  const before = heap.memory.buffer.byteLength;
  // Each trip drops a result and computes it again. Together they are twice what the heap may hold.
  for (let bytes = 0; bytes < 2 * budget; bytes += 4 * N) x.add(2).mul(x.add(1));
  expect(heap.memory.buffer.byteLength).toBeLessThanOrEqual(before + 1.25 * budget);
});
