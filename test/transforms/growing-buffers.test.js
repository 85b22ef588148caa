import { checkNumerics, initThreads, jit, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { compileForWasm } from "../../compiler/pipeline.ts";
import { JittedFunction } from "../../runtime/jit/function.ts";
import { sharedWasmSession } from "../../runtime/jit/sessions.ts";
import { Storage } from "../../runtime/storage.ts";
import { newMemory } from "../../runtime/wasm/memory.ts";
import { WasmSession } from "../../runtime/wasm/session.ts";
import { StoredWeights } from "../../runtime/wasm/stored-weights.ts";
import { expectFailure } from "../support/errors.js";
import { blockOf, randomTree } from "../support/growth.js";
import { sample, tensorFrom } from "../support/tensors.js";

// Under `jit`, a result that extends an argument along a named size shares that argument's memory. Eager ops never do,
// so they give the expected values.

const random = (shape, seed, dtype = "float32") => tensorFrom(sample(shape, seed)).mul(50).astype(dtype);
const { heap } = sharedWasmSession(1);
const SPECS = [spec("float32", [2, "past", 200]), spec("float32", [2, "n", 200])];
const join = (past, added) => np.concatenate([past, added], { axis: 1 });
const append = jit(join, { specs: SPECS });
const entries = (count, seed) => random([2, count, 200], seed);

function expectSame(actual, expected) {
  expect([actual.dtype, actual.shape]).toEqual([expected.dtype, expected.shape]);
  expect(Buffer.compare(Buffer.from(actual.data().buffer), Buffer.from(expected.data().buffer))).toBe(0);
}

/** A cache of five entries that has room for more, and a plain copy of it. */
function grown(step = append) {
  const parts = [entries(3, 1), entries(1, 2), entries(1, 3)];
  const plain = np.concatenate(parts, { axis: 1 });
  return [parts.reduce((past, added) => step(past, added)), plain];
}

describe("appending under jit", () => {
  test("moves the cache only when it doubles", () => {
    const blocks = new Set();
    const added = Array.from({ length: 130 }, (_, i) => entries(1, i));
    let cache = entries(0, 0);
    for (const entry of added) {
      cache = append(cache, entry);
      blocks.add(blockOf(cache));
    }
    expect(blocks.size).toBeLessThanOrEqual(8);
    expectSame(cache, np.concatenate(added, { axis: 1 }));
  });

  test.each([
    ["float32", ["past", 60], 0],
    ["float32", [3, "past", 40], 1],
    ["int64", [3, "past"], 1],
    ["bool", [2, 2, "past", 3], 2],
    ["float16", [2, "past", 0], 1],
    ["complex64", [2, "past", 2], 1],
  ])("random trees of continuations of %s%j agree with eager ops", (dtype, shape, axis) => {
    const step = (past, added) => ({ cache: np.concatenate([past, added], { axis }), copy: np.flip(past) });
    const compiled = jit(step, { specs: [spec(dtype, shape), spec(dtype, shape.with(axis, "n"))] });
    const empty = () => random(shape.with(axis, 0), 0, dtype);
    randomTree({
      steps: 100,
      root: { actual: empty(), expected: empty() },
      extend({ actual, expected }, pick) {
        const added = random(shape.with(axis, pick(4)), pick(1000), dtype);
        const results = compiled(actual, added);
        const wanted = step(expected, added);
        expectSame(results.copy, wanted.copy);
        return { actual: results.cache, expected: wanted.cache };
      },
      check: ({ actual, expected }) => expectSame(actual, expected),
      dispose: ({ actual }) => actual.dispose(),
      disturb: () => heap.evictAll(),
    });
  });

  test("one tensor may be two caches, and the new entries too", () => {
    const both = (a, b, c) => [join(a, c), join(b, c.neg())];
    const compiled = jit(both, { specs: [SPECS[0], SPECS[0], SPECS[1]] });
    for (const added of [undefined, entries(1, 7), entries(0, 7)]) {
      const [cache, plain] = grown();
      const expected = both(plain, plain, added ?? plain);
      for (const [i, result] of compiled(cache, cache, added ?? cache).entries()) expectSame(result, expected[i]);
      expectSame(cache, plain);
    }
  });

  test("a cache may be reshaped, and then extended along another axis", () => {
    const [cache, plain] = grown();
    const rows = jit((x, y) => np.concatenate([x, y]), { specs: [spec("float32", ["n", 200]), null] });
    const added = random([1, 200], 4);
    expectSame(rows(cache.reshape([10, 200]), added), np.concatenate([plain.reshape([10, 200]), added]));
    expectSame(append(cache, entries(1, 5)), join(plain, entries(1, 5)));
  });

  test("16-bit floats that are widened are read unrounded, and kept rounded", () => {
    const step = (past, added) => {
      const all = join(past.astype("float32"), added);
      return { cache: all.astype("float16"), seen: all.neg() };
    };
    const compiled = jit(step, { specs: [spec("float16", [2, "past", 200]), SPECS[1]] });
    let actual = { cache: entries(0, 0).astype("float16") };
    let expected = actual;
    const buffers = new Set();
    for (let i = 0; i < 6; i++) {
      actual = compiled(actual.cache, entries(1, i));
      expected = step(expected.cache, entries(1, i));
      for (const name of ["cache", "seen"]) expectSame(actual[name], expected[name]);
      buffers.add(blockOf(actual.cache));
    }
    expect(buffers.size).toBeLessThan(6);
  });

  test("a call that fails a check leaves the cache as it was, and the next one appends in place", () => {
    const checked = jit((past, added) => [join(past, added), checkNumerics(added, "added")], { specs: SPECS });
    const [cache, plain] = grown();
    expectFailure(() => checked(cache, entries(1, 4).div(0)), "check-failed", "added");
    const [next] = checked(cache, entries(1, 5));
    expect(blockOf(next)).toBe(blockOf(cache));
    expectSame(cache, plain);
    expectSame(next, join(plain, entries(1, 5)));
  });

  test("the buffer is freed with the last of its tensors", () => {
    const first = append(entries(3, 1), entries(1, 2));
    const second = append(first, entries(1, 3));
    const block = blockOf(second);
    const expected = first.data();
    second.dispose();
    expect(first.data()).toEqual(expected);
    expectFailure(() => append(second, entries(1, 3)), "disposed-tensor", "disposed");
    first.dispose();
    expect(block.live).toBe(false);
  });

  test("a donated cache grows in place, and donating a prefix changes no other", () => {
    const [cache, plain] = grown(jit(join, { specs: SPECS, donateArgnums: 0 }));
    expectSame(cache, plain);
    const rows = [spec("float32", ["n", 400]), null];
    const stack = jit((x, y) => np.concatenate([x, y]), { specs: rows });
    const clear = jit((x) => x.at(0).set(0), { specs: [rows[0]], donateArgnums: 0 });
    const short = stack(random([2, 400], 1), random([1, 400], 2));
    const long = stack(short, random([1, 400], 3));
    const expected = long.data();
    expect(clear(short).get(0).data()).toEqual(new Float32Array(400));
    expect(long.data()).toEqual(expected);
  });

  test("a cache moves between the memories of functions with and without threads", async () => {
    await initThreads(2);
    const threaded = jit(join, { specs: SPECS, threads: 2 });
    let [cache, plain] = grown(threaded);
    for (const [i, step] of [threaded, append, threaded, threaded].entries()) {
      cache = step(cache, entries(2, i));
      plain = join(plain, entries(2, i));
    }
    expectSame(cache, plain);
  });

  test("memory stays level over many sequences that nobody disposes of", () => {
    const added = entries(20, 1);
    const blocks = new Set();
    for (let sequence = 0; sequence < 100; sequence++) {
      let cache = added;
      for (let i = 0; i < 8; i++) cache = append(cache, added);
      blocks.add(blockOf(cache));
    }
    expect([...blocks].filter(({ live }) => live).length).toBeLessThanOrEqual(4);
  });
});

test("a call that differs from the last only in sizes must still fit the specs", () => {
  const add = jit((x, y) => x.add(y), { specs: [spec("float32", ["n", 2]), spec("float32", ["n", 2])] });
  for (const n of [3, 4, 5])
    expect(
      add(np.ones([n, 2]), np.ones([n, 2]))
        .sum()
        .item(),
    ).toBe(4 * n);
  expectFailure(() => add(np.ones([6, 2]), np.ones([1, 2])), "shape-mismatch", "n = 6");
  for (const n of [3, 4]) add(np.ones([n, 2]), np.ones([n, 2]));
  expectFailure(() => add(np.ones([6, 3]), np.ones([6, 3])), "shape-mismatch", "float32[n, 2]");
});

test("a manifest that has been through JSON grows a cache in a session of its own, whose memory stays level", () => {
  const { binary, functions } = compileForWasm(trace(join, SPECS), {});
  const session = new WasmSession(newMemory(), (own) => new StoredWeights(own));
  // As for the weights of a file, which are never evicted.
  session.heap.raiseBudget(Infinity);
  const code = { module: new WebAssembly.Module(binary), functions: JSON.parse(JSON.stringify(functions)) };
  const compiled = new JittedFunction(session.heap, session.load(code));
  const sizesOfMemory = Array.from({ length: 40 }, () => {
    let cache = new Storage("float32", 0, new Float32Array());
    for (let past = 0; past < 30; past++) {
      const added = new Storage("float32", 400, new Float32Array(400).fill(past));
      [cache] = compiled.call([cache, added], new Map(Object.entries({ past, n: 1 })));
    }
    expect(cache.view().every((x, i) => x === Math.floor(i / 200) % 30)).toBe(true);
    return session.heap.memory.buffer.byteLength;
  });
  expect(sizesOfMemory.at(-1)).toBe(sizesOfMemory[9]);
});

describe("an argument that is returned as it is", () => {
  const pass = jit((x) => ({ same: x, sum: x.sum() }), { specs: [spec("float32", ["n"])] });

  test("is not copied, and outlives the argument", () => {
    let x = random([5000], 1);
    const expected = x.data();
    const blocks = new Set();
    for (let i = 0; i < 5; i++) {
      const { same } = pass(x);
      x.dispose();
      x = same;
      blocks.add(blockOf(x));
    }
    expect(blocks.size).toBe(1);
    heap.evictAll();
    expect(pass(x).same.data()).toEqual(expected);
  });

  test.each([4, 5000])("does not follow a typed array of %i elements that changes", (length) => {
    const array = new Float32Array(length).fill(1);
    const { same } = pass(array);
    array.fill(2);
    heap.evictAll();
    expect(same.data()).toEqual(new Float32Array(length).fill(1));
  });

  test("may be a cache that the call also extends", () => {
    const [cache, plain] = grown();
    const [same, next] = jit((past, added) => [past, join(past, added)], { specs: SPECS })(cache, entries(9, 4));
    cache.dispose();
    expectSame(same, plain);
    expectSame(next, join(plain, entries(9, 4)));
  });
});
