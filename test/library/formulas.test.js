import { readFileSync } from "node:fs";
import { grad, jit, jvp, lax, nn, np, parseIR, spec, special, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const rows = JSON.parse(readFileSync(new URL("../fixtures/jax/pointwise.json", import.meta.url), "utf8"));

const lookUp = (fn) => ({ nn, np, special })[fn.split(".")[0]][fn.split(".")[1]];
const numbers = (list) => ({ data: list.map(Number) });
const moderate = ({ args, first }, dtype) => args.map((column) => np.array(column.slice(0, first.length), { dtype }));

/** The derivative of an elementwise `f` as all its operands grow alike, in reverse mode. */
const along =
  (f) =>
  (...x) =>
    grad((operands) => f(...operands).sum())(x).reduce((a, b) => a.add(b));

describe.each(rows)("$fn", (row) => {
  const f = lookUp(row.fn);

  test("has the digits of float64", async () => {
    const columns = row.args.map((column) => np.array(column, { dtype: "float64" }));
    await expectTensor(f(...columns), { ...numbers(row.values), dtype: "float64" }, { rtol: 3e-14, atol: 0 });
  });

  test("has JAX's first and second derivatives", async () => {
    const x = moderate(row, "float64");
    const tolerance = { rtol: 1e-9, atol: 1e-13 };
    await expectTensor(along(f)(...x), numbers(row.first), tolerance);
    await expectTensor(along(along(f))(...x), numbers(row.second), tolerance);
  });
});

describe.each(targets)("values and slopes in float32 on %s", (target) => {
  test.each(rows)("$fn", async (row) => {
    const f = lookUp(row.fn);
    const x = moderate(row, "float32");
    const both = (...operands) => [f(...operands), along(f)(...operands)];
    // findNaN must raise no false alarm. It adds the same ops for every target, and compiles a kernel for each.
    const findNaN = target === "interpreter" || /sinc|mish/.test(row.fn);
    const [values, slopes] = jit(both, { target, debug: { findNaN } })(...x);
    await expectTensor(values, numbers(row.values.slice(0, row.first.length)), CLOSE, row.fn);
    await expectTensor(slopes, numbers(row.first), CLOSE, `the slope of ${row.fn}`);
  });
});

test("a formula is one named op, under vmap and in IR text too", () => {
  const graph = trace(
    vmap((x, y) => np.hypot(x, y), { inAxes: [null, 0] }),
    [spec("float32", [3]), spec("float32", ["n"])],
  );
  expect(String(graph).match(/composite "\w+"/g)).toEqual(['composite "hypot"']);
  expect(String(parseIR(String(graph)))).toBe(String(graph));
});

test("the slope of a batched formula broadcasts a scalar against a row", async () => {
  const batched = vmap((x, y) => np.hypot(x, y), { inAxes: [null, 0] });
  const x = np.array([3, 0]);
  const y = np.array([4, -3]);
  const [, tangent] = jvp((b) => batched(x, b), [y], [np.array([1, 1])]);
  await expectTensor(tangent, { shape: [2, 2], data: [0.8, 1, -Math.SQRT1_2, -1] }, CLOSE);
});

test("a 16-bit formula and its slope are computed in float32", async () => {
  const x = np.array([300], { dtype: "float16" });
  await expectTensor(np.hypot(x, 400), { dtype: "float16", data: [500] });
  await expectTensor(
    grad((a) => np.arcsinh(a).sum())(x),
    { dtype: "float16", data: [1 / 300] },
    { rtol: 1e-3, atol: 0 },
  );
});

test("symbolic sizes serve glu and derivative rules, down to size 0", async () => {
  const f = jit((x) => [nn.glu(x), grad((a) => np.sinh(a).sum())(x)], { specs: [spec("float32", ["n"])] });
  const [gated, slopes] = f(np.array([2, 0]));
  await expectTensor(gated, { data: [1] }, CLOSE);
  await expectTensor(slopes, { data: [Math.cosh(2), 1] }, CLOSE);
  expect(f(np.zeros([0]))[0].shape).toEqual([0]);
  expectFailure(() => f(np.zeros([3])), "shape-mismatch");
});

const heads = () => Array(3).fill(np.ones([2, 3, 1, 2]));

test.each([
  [() => nn.glu([1, 2, 3]), "shape-mismatch", "nn.glu"],
  [() => np.hypot([1, 2], [1, 2, 3]), "shape-mismatch", "np.hypot"],
  [() => special.gammaln(np.ones([1], { dtype: "complex64" })), "dtype-mismatch", "special.gammaln"],
  [() => lax.clz(np.ones([1])), "dtype-mismatch", "lax.clz"],
  [() => nn.celu(1, { beta: 2 }), "invalid-option", "beta"],
  [() => nn.dotProductAttention(...heads(), { querySeqLengths: [1] }), "shape-mismatch", "querySeqLengths"],
  [() => nn.dotProductAttention(...heads(), { localWindowSize: [1] }), "invalid-argument", "localWindowSize"],
])("bad input %# is refused", (action, code, message) => {
  expectFailure(action, code, message);
});
