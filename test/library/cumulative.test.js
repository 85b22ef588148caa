import { grad, jit, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { targets } from "../support/targets.js";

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
