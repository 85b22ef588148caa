import { GradientTape, grad, jit, lax, nn, np, special, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { hasGpu } from "../support/gpu.js";
import { modes } from "../support/targets.js";
import { valuesOf } from "../support/tensors.js";

const pixels = np.array(Uint8Array.of(10, 100, 127));
const one = np.array(1, { dtype: "float64" });

describe.each(modes)("a narrow integer and a whole number, %s", (_, prepare) => {
  const run = async (f, x, n) => valuesOf(prepare(f)(x, n));

  test.each([
    [(x, n) => x.mul(n), 2, [20, 200, 254], 3],
    [(x, n) => x.add(n), 128, [138, 228, 255], 129],
    [(x, n) => x.sub(n), 10, [0, 90, 117], 11],
    [(x, n) => np.subtract(n, x), 127, [117, 27, 0], 126],
    [(x, n) => x.pow(n), 1, [10, 100, 127], 2],
    [(x, n) => np.power(n, x), 1, [1, 1, 1], 2],
    [(x, n) => x.astype("int8").add(n), 0, [10, 100, 127], 1],
    [(x, n) => x.astype("int16").mul(n), -258, [-2580, -25800, -32766], -259],
    [(x, n) => x.at([1, 1]).add(n), 77, [10, 254, 127], 78],
    [(x, n) => x.at(0).mul(n), 25, [250, 100, 127], 26],
    [(x, n) => np.dot(x, n), 2, [20, 200, 254], 3],
    [(x, n) => vmap((y) => y.mul(n))(x), 2, [20, 200, 254], 3],
    [(x, n) => lax.foriLoop(0, 2, (_, y) => y.add(n), x), 64, [138, 228, 255], 65],
  ])("%s fails only if it overflows", async (f, fitting, expected, overflowing) => {
    expect(await run(f, pixels, fitting)).toEqual(expected);
    await expect(run(f, pixels, overflowing)).rejects.toMatchObject({
      code: "check-failed",
      message: expect.stringMatching(/overflows.*plain-numbers\.test\.js/s),
    });
  });

  test("lists of numbers count too", async () => {
    await expect(run((x) => x.mul([1, 1, 3]), pixels)).rejects.toThrow("overflows");
    await expect(run((x) => x.matmul([1, 2, 1]), pixels)).rejects.toThrow("overflows");
  });

  test("two tensors wrap", async () => {
    expect(await run((x, y) => x.mul(y), pixels, np.array(3, { dtype: "uint8" }))).toEqual([30, 44, 125]);
  });
});

test("no other dtype gains a check", () => {
  expect(String(trace((x) => x.astype("int32").mul(2), [pixels]))).not.toContain("assert");
});

test.runIf(hasGpu)("an eager overflow on the GPU rejects the read", async () => {
  await expect(pixels.to("webgpu").mul(3).read()).rejects.toThrow("overflows");
});

describe.each(modes.filter(([name]) => name !== "webgpu"))("plain numbers keep 64 bits, %s", (_, prepare) => {
  test.each([
    [() => np.sqrt(2), Math.SQRT2],
    [(a) => np.divide(a, 3), 0.1 / 3],
    [(a) => np.subtract(1, np.power(a, 2)).sqrt().neg(), -Math.sqrt(0.99)],
    [(a) => np.arctan2(1, np.exp(a)), Math.atan2(1, Math.exp(0.1))],
    [(a) => np.clip(a, { max: 0.07 }), 0.07],
    [(a) => np.power(a, 1), 0.1],
    [(a) => nn.sigmoid(a), 1 / (1 + Math.exp(-0.1))],
    [() => special.gammaln(4), Math.log(6)],
    [(a) => np.where(one.greater([0]), a, 0.3), 0.1],
    [(a) => np.sqrt(a).astype("float64"), Math.sqrt(0.1)],
    [(a) => np.multiply(a, 1).astype("float32"), Math.fround(0.1)],
    [(a) => np.multiply(a, np.array(1)), Math.fround(0.1)],
  ])("%s", (f, expected) => {
    expect(prepare((x, a) => x.mul(f(a)))(one, 0.1).item()).toBeCloseTo(expected, 14);
  });

  test("in a loop and a gradient that close over the result", () => {
    const f = (x, a) => {
      const rate = np.divide(a, 3);
      return grad((y) => lax.foriLoop(0, 2, (_, z) => z.mul(rate), y))(x).add(rate);
    };
    expect(prepare(f)(one, 0.3).item()).toBeCloseTo(0.11, 15);
  });
});

test("a long chain of plain numbers keeps 64 bits", () => {
  const sum = (x, step) => x.mul(Array.from({ length: 5000 }).reduce((total) => total.add(step), step));
  expect(jit(sum, { target: "interpreter" })(one, 0.1).item()).toBeCloseTo(500.1, 9);
});

test("a float32 program holds no float64", () => {
  expect(String(trace((x) => x.mul(np.sqrt(2).div(3)), [np.ones([2])]))).not.toContain("f64");
});

test("a tape follows a traced number into float64", () => {
  const slope = jit((a) => {
    const tape = new GradientTape();
    return tape.gradient(one.mul(3).mul(tape.watch(a)), a);
  });
  expect(slope(2).item()).toBe(3);
});

test("a tape follows such a result", () => {
  const tape = new GradientTape();
  const w = tape.watch(np.sqrt(4));
  expect(tape.gradient(one.mul(w.square()), w).item()).toBe(4);
});
