import { grad, jit, np, spec, trace, vmap } from "tracefuse";
import { afterEach, describe, expect, test, vi } from "vitest";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";

const ramp = (length) => Float32Array.from({ length }, (_, i) => i);
const vector = spec("float32", ["n"]);
const valuesOf = async (tensor) => [...(await tensor.read())];

/** The first line of each message that `action` logs. */
function logged(action) {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  warn.mockClear();
  action();
  return warn.mock.calls.map(([message]) => message.split("\n")[0]);
}

afterEach(() => vi.restoreAllMocks());

test("clearCache makes the next call read captured variables again", () => {
  let scale = 2;
  const f = jit((x) => x.mul(scale));
  f(np.array(1));
  scale = 3;
  expect(f(np.array(1)).item()).toBe(2);
  f.clearCache();
  expect(f(np.array(1)).item()).toBe(3);
});

test("the cache forgets the shape that was used longest ago", () => {
  const body = vi.fn((x) => x);
  const f = jit(body, { target: "interpreter" });
  for (let length = 0; length <= 256; length++) f(ramp(length));
  f(ramp(1));
  expect(body).toHaveBeenCalledTimes(257);
  f(ramp(0));
  expect(body).toHaveBeenCalledTimes(258);
});

describe("specs", () => {
  test.each(targets)("one trace and one compilation serve every size on %s", async (target) => {
    const body = vi.fn(({ x, shift }, scale) => [x.mul(scale).add(shift), x.sum().add(x.shape[0])]);
    const specs = [{ shift: spec("float32", []), x: vector }, null];
    const f = jit(body, { target, specs, debug: { logCompiles: true } });
    const lengths = [3, 0, 1, 1000, 3];
    let results;
    expect(logged(() => (results = lengths.map((n) => f({ x: ramp(n), shift: 1 }, 0.5))))).toHaveLength(1);
    expect(body).toHaveBeenCalledTimes(1);
    for (const [i, n] of lengths.entries()) {
      expect(results[i][0].shape).toEqual([n]);
      expect(await valuesOf(results[i][0])).toEqual([...ramp(n)].map((x) => x / 2 + 1));
      expect(await valuesOf(results[i][1])).toEqual([(n * (n + 1)) / 2]);
    }
  });

  test("an argument without a spec is keyed as usual", () => {
    const body = vi.fn((x, y) => x.sum().add(y.sum()));
    const f = jit(body, { specs: [vector] });
    const sums = [f(ramp(2), ramp(3)), f(ramp(4), ramp(3)), f(ramp(4), ramp(2))];
    expect(sums.map((sum) => sum.item())).toEqual([4, 9, 7]);
    expect(body).toHaveBeenCalledTimes(2);
  });

  test("a call that does not fit names the argument", () => {
    const dot = (p, y) => p.x.mul(y).sum();
    const f = jit(dot, { specs: [{ x: vector }, vector] });
    expectFailure(() => f({ x: ramp(2) }, ramp(3)), "shape-mismatch", /y of dot .* n = 2 from p\.x.* float32\[3\]/);
    expectFailure(() => f({ x: np.ones([2, 2]) }, ramp(2)), "shape-mismatch", "argument p.x of dot");
    expectFailure(() => f({ x: new Int32Array(2) }, ramp(2)), "dtype-mismatch", "int32[2]");
    expectFailure(() => f({ z: ramp(2) }, ramp(2)), "tree-mismatch", "argument p of dot");
    expectFailure(() => f({ x: ramp(2) }), "dtype-mismatch", /argument y .* undefined/);
    expectFailure(() => jit(dot, { specs: vector }), "invalid-option", "specs");
    expectFailure(() => jit(dot, { specs: [[3]] }), "invalid-option", "specs");
    expectFailure(() => jit((x) => x, { specs: [vector], staticArgnums: 0 })(ramp(1)), "invalid-option", "static");
  });

  test.each(targets)("sizes that the trace took to agree are checked on %s", (target) => {
    const f = jit((x, y) => x.add(y), { target, specs: [vector, spec("float32", ["m"])] });
    expectFailure(() => f(ramp(2), ramp(3)), "shape-mismatch", "n = 2, m = 3");
  });

  test("they hold under other transformations, where the sizes may be symbolic in turn", () => {
    const body = vi.fn((x) => x.square().sum().div(x.shape[0].mul(2)));
    const f = jit(body, { specs: [vector] });
    expect(grad(f)(ramp(4)).toArray()).toEqual([0, 0.25, 0.5, 0.75]);
    expect(vmap(f)(np.array(ramp(4), { shape: [2, 2] })).toArray()).toEqual([0.25, 3.25]);
    const outer = jit((x) => f(np.concatenate([x, x])), { specs: [vector] });
    expect(outer(ramp(2)).item()).toBe(0.25);
    expect(body).toHaveBeenCalledTimes(1);
    expectFailure(() => trace(f, [spec("float32", ["a", "b"])]), "shape-mismatch", "float32[a, b]");
  });
});

describe("debug.logCompiles", () => {
  test("it names what changed since the most similar compilation", () => {
    const step = (p, k, mode) => (mode === "up" ? p.w.add(k) : p.w.sub(k));
    const f = jit(step, { target: "interpreter", debug: { logCompiles: true } });
    const messages = logged(() => {
      f({ w: ramp(2) }, 1, "up");
      f({ w: ramp(2) }, 2.5, "up");
      f({ w: new Int32Array(3) }, 1, "up");
      f({ w: new Int32Array(3) }, 1.5, "up");
      f({ w: ramp(2) }, 1, "down");
      f({ w: ramp(2), b: 1 }, 1, "down");
      f.clearCache();
      f({ w: ramp(2) }, 1, "up");
    });
    expect(messages.map((message) => message.replace("tracefuse: compiling step for interpreter: ", ""))).toEqual([
      "this is its first call.",
      "p.w changed from float32[2] to int32[3].",
      "k changed from a whole number to a fraction.",
      'mode changed from "up" to "down".',
      "p changed from an object with the keys {w} to an object with the keys {b, w}.",
      "its cache was cleared.",
    ]);
  });

  test("it is off by default, and an unknown debug option throws", () => {
    expect(logged(() => jit((x) => x)(1))).toEqual([]);
    expectFailure(() => jit((x) => x, { debug: { logCompile: true } }), "invalid-option", "logCompiles");
    expectFailure(() => jit((x) => x, { debug: { logCompiles: 1 } }), "invalid-option", "true or false");
    expectFailure(() => jit((x) => x, { debug: true }), "invalid-option", "object");
  });
});
