import { jit, lax, nn, np } from "tracefuse";
import { describe, expect, test } from "vitest";
import { seededRandom } from "../../fuzz/random.js";
import { targets } from "../support/targets.js";

const relativeError = (value, wanted) => Math.abs(value / wanted - 1);

describe.each(targets)("on %s", (target) => {
  const run = async (f, ...args) => [...(await jit(f, { target })(...args).read())];

  test("ten million 0.1s sum to a million, along any axis", async () => {
    const tenths = new Float32Array(1e7).fill(0.1);
    const sums = [
      (x) => x.sum(),
      (x) => x.reshape([-1, 4]).sum(0).mul(4),
      (x) => x.reshape([-1, 5]).get(":", ":2").sum().mul(2.5),
      (x) =>
        x
          .reshape([4, -1])
          .matmul(np.ones([2.5e6, 8]))
          .mul(4),
    ];
    for (const sum of sums)
      for (const value of await run(sum, tenths)) expect(relativeError(value, 1e6)).toBeLessThan(1e-5);
  });

  test("sin(1e9) is 0.54584", async () => {
    for (const value of await run((x) => x.sin(), np.full([5], 1e9))) expect(value).toBeCloseTo(0.54584, 5);
  });

  test("x * 1e30 * 1e30 is not regrouped", async () => {
    const [value] = await run((x) => x.mul(1e30).mul(1e30), np.array([1e-30]));
    expect(relativeError(value, 1e30)).toBeLessThan(1e-6);
  });

  test("an empty contraction is zeros in a buffer that held something else", async () => {
    const f = (x, a, b) => a.matmul(b).add(x.exp().matmul(x.T.exp()).sum().mul(0));
    await run((x) => x.add(1), np.ones([2, 3]));
    expect(await run((a, b) => a.matmul(b), np.zeros([2, 0]), np.zeros([0, 3]))).toEqual([0, 0, 0, 0, 0, 0]);
    expect(await run(f, np.ones([2, 3]), np.zeros([2, 0]), np.zeros([0, 3]))).toEqual([0, 0, 0, 0, 0, 0]);
  });

  test("a NaN survives a relu fused into a matmul, and a maximum wherever it stands", async () => {
    const x = np.full([21, 19], -1).at(20, 3).set(Number.NaN).at(2, 18).set(Number.NaN);
    const result = await run((a, b) => nn.relu(a.matmul(b)), x, np.ones([19, 23]));
    expect(result).toEqual(result.map((_, i) => ([2, 20].includes(Math.floor(i / 23)) ? Number.NaN : 0)));
    const diagonal = np.where(np.eye(37).astype("bool"), Number.NaN, 1);
    for (const axis of [0, 1])
      expect((await run((a) => a.max(axis).add(a.min(axis)), diagonal)).every(Number.isNaN)).toBe(true);
  });

  test("integer division never traps", async () => {
    const ints = (...values) => Int32Array.from([...values, ...values]);
    const args = [ints(7, -(2 ** 31), -7), ints(0, -1, 2)];
    expect(await run((a, b) => np.fmod(a, b), ...args)).toEqual([...ints(0, 0, -1)]);
    expect(await run((a) => a.astype("int32"), Float32Array.of(3e9, -3e9, Number.NaN, -1.9, 3e9))).toEqual([
      2 ** 31 - 1,
      -(2 ** 31),
      0,
      -1,
      2 ** 31 - 1,
    ]);
  });

  test.each([
    [1, 700, 77],
    [7, 1030, 9],
    [33, 515, 131],
    [5, 9, 1100],
  ])("a product of %i × %i × %i is exact in every layout", async (m, k, n) => {
    const random = seededRandom(m);
    const wholeNumbers = (length) => Float32Array.from({ length }, () => Math.floor(7 * random()) - 3);
    const a = wholeNumbers(m * k);
    const b = wholeNumbers(k * n);
    const wanted = Array.from({ length: m * n }, (_, i) => {
      let sum = 0;
      for (let j = 0; j < k; j++) sum += a[Math.floor(i / n) * k + j] * b[j * n + (i % n)];
      return sum;
    });
    const x = np.array(a, { shape: [m, k] });
    const y = np.array(b, { shape: [k, n] });
    const forms = [
      [(p, q) => p.matmul(q), x, y],
      [(p) => p.matmul(y), x],
      [(q) => x.matmul(q), y],
      [(p, q) => p.T.matmul(q.T), x.T, y.T],
      [(p, q) => q.matmul(p).T, x.T, y.T],
      [(p, q) => lax.conv(q.reshape([1, k, n]), p.reshape([m, k, 1]), [1], "VALID"), x, y],
    ];
    for (const [f, ...args] of forms) expect((await run(f, ...args)).map((value) => value + 0)).toEqual(wanted);
  });
});
