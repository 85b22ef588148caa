import { grad, jit, nn, np, spec, trace, vmap } from "tracefuse";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

// On wasm, attention in float32 is one kernel and needs no blocks.
const random = (shape, seed) => tensorFrom(sample(shape, seed)).astype("float64");
const floats = (...shapes) => shapes.map((shape) => spec("float64", shape));
const kernelsOf = (f, args) => stageText(trace(f, args), "kernels", {});
const isBlocked = (f, args) => /^repeat /m.test(kernelsOf(f, args));
const scoresOf = (q, k) => q.matmul(np.swapaxes(k, -1, -2));

/** As an exporter spells it. Giving the weights too keeps it whole. */
function spelledOut(q, k, v, bias) {
  const logits = scoresOf(q, k).div(3).add(bias);
  const weights = logits.sub(logits.max({ axis: -1, keepdims: true })).exp();
  const normalized = weights.div(weights.sum({ axis: -1, keepdims: true }));
  return [normalized.matmul(v), normalized];
}
const attend = (...args) => spelledOut(...args)[0];

test.each([
  ["heads that do not divide into blocks", [7, 11], 83, 91],
  ["queries that do not divide into blocks", [2], 517, 521],
])("blocks give the bits that whole scores give: %s", (_, batch, queries, keys) => {
  const shapes = [
    [...batch, queries, 5],
    [...batch, keys, 5],
    [...batch, keys, 9],
    [...batch.slice(1), 1, keys],
  ];
  const args = shapes.map(random);
  expect([isBlocked(attend, args), isBlocked(spelledOut, args)]).toEqual([true, false]);
  const blocked = jit(attend)(...args).data();
  const whole = jit(spelledOut)(...args)[0].data();
  expect(whole.findIndex((value, i) => value !== blocked[i])).toBe(-1);
});

test("symbolic sizes, shared key heads, a mask and a causal mask agree with the interpreter", async () => {
  const f = (q, k, v, seen) => nn.dotProductAttention(q, k, v, { isCausal: true, mask: seen.greater(-0.5) });
  const shapesOf = (b, t, s) => [
    [b, t, 4, 4],
    [b, s, 2, 4],
    [b, s, 2, 4],
    [b, 1, 1, s],
  ];
  const specs = floats(...shapesOf("b", "t", "s"));
  expect(isBlocked(f, specs)).toBe(true);
  const compiled = jit(f, { specs });
  for (const sizes of [
    [2, 5, 7],
    [1, 131, 9],
    [1, 30, 600],
    [1, 1, 1],
    [0, 3, 3],
    [2, 0, 3],
  ]) {
    const args = shapesOf(...sizes).map(random);
    const wanted = jit(f, { target: "interpreter" })(...args);
    await expectTensor(compiled(...args), { shape: wanted.shape, data: wanted.data() }, CLOSE, `${sizes}`);
  }
});

test("a length of 4,096 needs a hundredth of the memory of its scores, causal mask included", () => {
  const f = (q, k, v) => nn.dotProductAttention(q, k, v, { isCausal: true });
  const shape = [4096, 12, 8];
  const slots = [...kernelsOf(f, floats(shape, shape, shape)).matchAll(/slot \d+: (\d+) bytes/g)];
  expect(slots.length).toBeGreaterThan(0);
  expect(slots.reduce((sum, [, bytes]) => sum + Number(bytes), 0)).toBeLessThan((2 * 8 * 12 * 4096 ** 2) / 100);
});

test("two blocked attentions of one shape take twice the kernels of one", () => {
  const args = floats([12, 256, 8], [12, 256, 8], [12, 256, 8], [256]);
  const twice = (q, ...rest) => attend(attend(q, ...rest), ...rest);
  const [one, two] = [attend, twice].map((f) => kernelsOf(f, args).match(/^ *kernel /gm).length);
  expect(two).toBe(2 * one);
});

test("only large attention whose rows stand alone is blocked", () => {
  const args = (length) => floats([12, length, 8], [12, length, 8], [12, length, 8], [length]);
  const byColumn = (q, k, v) => nn.softmax(scoresOf(q, k), { axis: 1 }).matmul(v);
  expect(isBlocked(attend, args(256))).toBe(true);
  expect(isBlocked(vmap(attend, { inAxes: [0, 0, 0, null] }), args(256))).toBe(true);
  expect(isBlocked(attend, args(128))).toBe(false);
  expect(isBlocked(byColumn, args(256))).toBe(false);
  expect(
    isBlocked(
      grad((...all) =>
        attend(...all)
          .square()
          .sum(),
      ),
      args(256),
    ),
  ).toBe(false);
});

test("the exponentials of a softmax are within 1.5 ulp, down to the subnormals and zero", () => {
  const row = [0, -Infinity, -1e30, ...Array.from({ length: 40_000 }, (_, i) => Math.fround(-115 * (i / 40_000) ** 2))];
  const weights = jit((x) => x.sub(x.max({ axis: -1, keepdims: true })).exp())(np.array([row, row])).data();
  const ulpOf = (x) => 2 ** Math.max(Math.floor(Math.log2(x)) - 23, -149);
  expect(row.filter((x, i) => !(Math.abs(weights[i] - Math.exp(x)) <= 1.5 * ulpOf(Math.exp(x))))).toEqual([]);
  expect([...weights.slice(0, 3)]).toEqual([1, 0, 0]);
});
