import { grad, jit, lax, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { targets } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

const values = (count) => Int32Array.from({ length: count }, (_, i) => ((i * 7919) % 23) - 11);

/** The running results along the middle axis, by the definition. */
function prefixes(data, [, length, columns], combine) {
  const result = Array.from(data);
  for (let i = 0; i < result.length; i++)
    if (Math.floor(i / columns) % length > 0) result[i] = combine(result[i - columns], result[i]);
  return result;
}

const read = async (x) => Array.from(await x.read());
const add = (p, q) => p + q;

describe.each(targets)("cumulative ops on %s", (target) => {
  test.each([
    [2, 3, 2],
    [9, 5, 1],
    [2, 131, 3],
    [1, 9000, 1],
  ])("cumsum along the middle of [%i, %i, %i]", async (...shape) => {
    const data = values(shape[0] * shape[1] * shape[2]);
    const got = jit((x) => np.cumsum(x, 1), { target })(np.array(data, { shape }));
    expect(await read(got)).toEqual(prefixes(data, shape, add));
  });

  test("one compilation serves every length", async () => {
    const f = jit((x) => np.cumsum(x.add(1), 1), { target, specs: [spec("int32", ["rows", "n"])] });
    for (const length of [0, 1, 32, 33, 4200]) {
      const data = values(2 * length);
      const want = prefixes(
        data.map((x) => x + 1),
        [2, length, 1],
        add,
      );
      expect(await read(f(np.array(data, { shape: [2, length] })))).toEqual(want);
    }
  });

  test("a long float sum does not drift", async () => {
    const got = await jit(np.cumsum, { target })(np.full([600_000], 0.1)).read();
    const error = got.reduce((worst, x, i) => Math.max(worst, Math.abs(x / (Math.fround(0.1) * (i + 1)) - 1)), 0);
    expect(error).toBeLessThan(3e-6);
  });

  /** The first place where `sums` falls, or moves although `isNothing` holds of the term there. */
  const firstSlip = (sums, isNothing) =>
    sums.findIndex((sum, i) => i > 0 && (isNothing(i) ? sum !== sums[i - 1] : !(sum >= sums[i - 1])));
  const sparse = (length) => Float32Array.from({ length }, (_, i) => Math.max(Math.sin(i * i), 0) ** 8);

  test.each([16, 65, 4097, 70_000, 1_100_000])("a sum of %i weights never falls, and is level at zeros", async (n) => {
    const weights = sparse(n);
    const sums = await jit(np.cumsum, { target })(np.array(weights)).read();
    expect(firstSlip(sums, (i) => weights[i] === 0)).toBe(-1);
    expect(sums.at(-1) / weights.reduce(add)).toBeCloseTo(1, 5);
  });

  test("so it is with a symbolic length, rows and columns", async () => {
    const f = jit((x) => np.cumsum(x, 1), { target, specs: [spec("float32", [2, "n", 3])] });
    for (const length of [0, 1, 32, 4096, 9001]) {
      const shape = [2, length, 3];
      const weights = sparse(6 * length);
      const sums = await f(np.array(weights, { shape })).read();
      await expectTensor(np.array(sums), { data: prefixes(weights, shape, add) }, { rtol: 1e-5, atol: 1e-30 });
      const column = (data) => data.filter((_, i) => i >= 3 * length && i % 3 === 1);
      const terms = column(weights);
      expect(firstSlip(column(sums), (i) => terms[i] === 0)).toBe(-1);
    }
  });

  test("a product of factors from 1 up never falls, and is level at ones", async () => {
    const factors = sparse(9000).map((x) => 1 + x / 1000);
    const products = await jit(np.cumprod, { target })(np.array(factors)).read();
    expect(firstSlip(products, (i) => factors[i] === 1)).toBe(-1);
    expect(products.at(-1) / factors.reduce((p, q) => p * q)).toBeCloseTo(1, 4);
  });

  test.skipIf(target === "webgpu")("cumlogsumexp never falls, and is level at -Infinity", async () => {
    const logits = sparse(3000).map(Math.log);
    const totals = await jit(lax.cumlogsumexp, { target })(np.array(logits)).read();
    expect(firstSlip(totals, (i) => logits[i] === -Infinity)).toBe(-1);
  });

  test("the gradient of cumprod is right at zeros, for a symbolic length and under vmap", async () => {
    const slope = grad((x) => np.cumprod(x).sum());
    // The sum is a + ab + abc + abcd.
    const f = jit(vmap(slope), { target, specs: [spec("float32", [2, "n"])] });
    expect(
      await read(
        f(
          np.array([
            [2, 3, 0, 4],
            [0, 2, 0, 5],
          ]),
        ),
      ),
    ).toEqual([4, 2, 30, 0, 3, 0, 0, 0]);
  });
});
