import { checkNumerics, jit, lax, np, spec } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";

const ramp = (length) => Float32Array.from({ length }, (_, i) => i);

/** Where the elements of a result lie. */
const placeOf = ({ source }) => source.lease ?? source.block;

describe.each(targets)("donation on %s", (target) => {
  const put = (data) => np.array(data).to(target === "webgpu" ? "webgpu" : "cpu");
  const set = jit((x, i, value) => x.at(i).set(value), { target, donateArgnums: 0, specs: [spec("float32", ["n"])] });

  test.each([4, 5000])("updates of %i elements follow one another, and the donated tensor is gone", async (length) => {
    const first = put(ramp(length));
    const last = set(set(first, 1, -1), 3, -3);
    expect(await last.read()).toEqual(ramp(length).with(1, -1).with(3, -3));
    expectFailure(() => set(first, 0, 0), "disposed-tensor", "donated");
  });

  test.skipIf(target === "interpreter")("results stay in the memory of the tensors that they update", async () => {
    const write = jit((x, row, i) => lax.dynamicUpdateSlice(x, row, [i]), { target, donateArgnums: 0 });
    let tensors = [put(ramp(5000)), put(ramp(5000))].map((x) => set(x, 0, 9));
    const places = tensors.map(placeOf);
    for (let i = 1; i < 4; i++) tensors = tensors.map((x) => set(write(x, Float32Array.of(-i), i), 4, 8));
    for (const [i, x] of tensors.entries()) {
      expect(places[i]).toBeDefined();
      expect(placeOf(x)).toBe(places[i]);
      expect([...(await x.read()).slice(0, 6)]).toEqual([9, -1, -2, -3, 8, 5]);
    }
  });

  test("a typed array, and a tensor that shares its elements, are left as they were", async () => {
    const array = ramp(5000);
    const shared = np.array(array, { shape: [50, 100] });
    expect((await set(array, 1, 7).read())[1]).toBe(7);
    expect((await set(shared.ravel(), 1, 7).read())[1]).toBe(7);
    expect(array).toEqual(ramp(5000));
    expect(shared.data()).toEqual(ramp(5000));
  });

  test("a tensor that is passed twice is read as it was", async () => {
    const f = jit((x, y) => [x.at(0).set(7), y.add(x.at(0).set(7).sum())], { target, donateArgnums: 0 });
    const x = put(new Float32Array(5000));
    const [updated, sums] = f(x, x);
    expect((await updated.read())[0]).toBe(7);
    expect(await sums.read()).toEqual(new Float32Array(5000).fill(7));
  });

  test("after a failed check the donated tensor cannot be used", async () => {
    const f = jit((x, value) => checkNumerics(x.at(0).set(value), "state"), { target, donateArgnums: 0 });
    const x = put(ramp(5000));
    await expect(async () => f(x, Number.NaN).read()).rejects.toMatchObject({ code: "check-failed" });
    await expect(x.read()).rejects.toMatchObject({ code: "disposed-tensor" });
  });

  test("a call that is refused donates nothing", async () => {
    const x = put(ramp(5000));
    expectFailure(() => set(x, 2 ** 40, 0), "number-out-of-range");
    expect(await x.read()).toEqual(ramp(5000));
  });
});
