import { jit, lax, nn, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { callCli, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

const folderWith = useFolders();
const random = (shape, seed) => tensorFrom(sample(shape, seed));

/** The arithmetic that is left under `fastMath`, once its result has been checked against the interpreter's without. */
async function arithmeticOf(f, x) {
  let last;
  const wanted = jit(f, { target: "interpreter" })(x);
  const got = jit(f, { fastMath: true, dump: ({ graph }) => (last = graph) })(x);
  await expectTensor(got, { shape: wanted.shape, data: wanted.data() }, CLOSE);
  return last.operations.map(({ kind }) => kind).filter((kind) => /^(add|sub|mul|div|r?sqrt|matmul|conv)$/.test(kind));
}

test("it is off by default", () => {
  const f = (x) => [x.mul(0), x.add(0)];
  const results = (options) => jit(f, options)(np.array([NaN, -0])).map((y) => [...y.data()]);
  expect(results({})).toEqual([
    [NaN, -0],
    [NaN, 0],
  ]);
  expect(results({ fastMath: true })).toEqual([
    [0, 0],
    [NaN, -0],
  ]);
});

test.each([1, 6])("a batch norm folds into a convolution of %i groups", async (groups) => {
  const w = random([6, 6 / groups, 3, 3], 1);
  const [bias, mean, spread, scale, shift] = [2, 3, 4, 5, 6].map((seed) => random([6, 1, 1], seed));
  const f = (x) => {
    const y = lax.convGeneralDilated(x, w, [1, 1], "SAME", { featureGroupCount: groups }).add(bias);
    return y.sub(mean).div(spread.square().add(1).sqrt()).mul(scale).add(shift);
  };
  expect(await arithmeticOf(f, random([2, 6, 5, 6], 7))).toEqual(["conv", "add"]);
});

test("a scale by column folds into a matrix; one by row, or of a product with another reader, does not", async () => {
  const [x, w, columns, rows] = [[5, 5], [5, 5], [5], [5, 1]].map(random);
  const gated = (y) => y.mul(nn.sigmoid(y.mul(1.7)));
  expect(await arithmeticOf((x) => x.matmul(w).mul(columns).div(3), x)).toEqual(["matmul"]);
  expect(await arithmeticOf((x) => x.matmul(w).mul(rows), x)).toEqual(["matmul", "mul"]);
  expect(await arithmeticOf((x) => gated(x.matmul(w)), x)).toEqual(["matmul", "mul", "mul"]);
});

test("constants that would overflow or vanish stay apart, and integers are left alone", () => {
  const fast = (f, x) => jit(f, { fastMath: true })(x).item();
  expect(fast((x) => x.mul(2 ** 100).mul(2 ** 100), np.array(2 ** -120))).toBe(2 ** 80);
  expect(fast((x) => x.mul(2 ** -100).mul(2 ** -100), np.array(2 ** 120))).toBe(2 ** -80);
  expect(fast((x) => x.div(3 * 2 ** -140), np.array(3 * 2 ** -120))).toBe(2 ** 20);
  expect(fast((x) => lax.div(x, 3), np.array(7, { dtype: "int32" }))).toBe(2);
});

test("--fast-math shows in the optimized stage, and the list marks its patterns", async () => {
  const folder = folderWith({ "f.ir": String(trace((x) => x.div(3), [spec("float32", ["n"])])) });
  expect((await callCli(folder, "ir f.ir --stage optimized")).stdout).toContain("= div");
  expect((await callCli(folder, "ir f.ir --stage optimized --fast-math")).stdout).not.toContain("= div");
  expect((await callCli(folder, "opt --list")).stdout).toMatch(/DivideByConstant .*\(inexact\)/);
});

test("the option must be a boolean", () =>
  expectFailure(() => jit((x) => x, { fastMath: 1 }), "invalid-option", /fastMath/));
