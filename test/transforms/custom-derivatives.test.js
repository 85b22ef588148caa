import {
  customJvp,
  customVjp,
  grad,
  hessian,
  jit,
  jvp,
  lax,
  nn,
  np,
  parseIR,
  registerGradient,
  spec,
  trace,
  vjp,
  vmap,
} from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { jvpGraph } from "../../compiler/transforms/index.ts";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const x = np.array([1, 2, 3]);
const total = (f) => (v) => f(v).sum();
const expectValues = (tensor, data) => expectTensor(tensor, { data }, CLOSE);

// Both compute 2x, and claim that its derivative is 3 times the result: 6x, then 18x, and so on.
const forward = customJvp(
  (v) => v.mul(2),
  ([v], [t]) => [forward(v), forward(v).mul(3).mul(t)],
);
const reverse = customVjp((v) => v.mul(2), { fwd: (v) => [reverse(v), reverse(v)], bwd: (y, g) => [y.mul(3).mul(g)] });

const scaledJvp = (a, b) =>
  customJvp(
    (v) => v.mul(a),
    ([v], [t]) => [scaledJvp(a, b)(v), t.mul(v).mul(b)],
  );
const scaledVjp = (a, b) =>
  customVjp((v) => v.mul(a), { fwd: (v) => [scaledVjp(a, b)(v), v], bwd: (v, g) => [g.mul(v).mul(b)] });

describe.each([
  ["customJvp", forward, scaledJvp],
  ["customVjp", reverse, scaledVjp],
])("%s", (_, f, scaled) => {
  test.each(modes)("has its own value and the rule's gradient: %s", async (_, prepare) => {
    const [value, gradient] = prepare((v) => [f(v), grad(total(f))(v)])(x);
    await expectValues(value, [2, 4, 6]);
    await expectValues(gradient, [6, 12, 18]);
  });

  test("works to higher order", () => {
    expect(grad(grad(f))(2).item()).toBe(36);
    expect(grad(grad(grad(f)))(2).item()).toBe(108);
  });

  test("survives jit, specs and vmap", async () => {
    const general = jit(f, { specs: [spec("float32", ["n"])] });
    for (const g of [jit(f), general, vmap(f), jit(vmap(jit(f)))]) await expectValues(grad(total(g))(x), [6, 12, 18]);
    await expectValues(vmap(grad(f))(x), [6, 12, 18]);
    await expectValues(grad(total(vmap(vmap(f))))(x.reshape([3, 1])), [6, 12, 18]);
    await expectValues(grad(total(general))(np.zeros([0])), []);
  });

  test.each(modes)("survives scan and cond: %s", async (_, prepare) => {
    const loop = (v) => lax.scan((h) => [f(h), null], v, null, { length: 2 })[0];
    const branch = (v) => lax.cond(v.sum().greater(0), f, (u) => u, v);
    const [looped, branched] = prepare((v) => [grad(total(loop))(v), grad(total(branch))(v)])(x);
    await expectValues(looped, [72, 288, 648]);
    await expectValues(branched, [6, 12, 18]);
  });

  test("closes over outer values, in the function or only in the rule", async () => {
    const g = (v, a, b) => scaled(a, b)(v).sum();
    for (const h of [jit(grad(g)), grad(jit(g))]) await expectValues(h(x, 5, np.array(7)), [7, 14, 21]);
    await expectValues(grad(total((v) => vmap((b) => g(v, 5, b))(x)))(x), [6, 12, 18]);
    const squared = jit((v, a, b) => scaled(a, b)(v).square());
    // The gradient is 2 f(v) v b, and the rule gives that the derivative 2 b (v² b + a v).
    expect(grad(grad(squared))(2, 5, 7).item()).toBe(532);
  });

  test("refuses a derivative with respect to what it closes over", () => {
    const g = (a) => scaled(a, 1)(x).sum();
    for (const h of [g, jit(g)])
      expectFailure(() => grad(h)(2), "not-differentiable", "Pass that value as an argument");
  });

  test("prints and parses into a graph that runs, but has lost the rule", () => {
    const text = String(trace(f, [spec("float32", [1])]));
    const parsed = parseIR(text);
    expect(String(parsed)).toBe(text);
    expect(interpret(parsed, [{ dtype: "float32", shape: [1], data: Float32Array.of(4) }])[0].data[0]).toBe(8);
    expectFailure(() => jvpGraph(parsed, [true]), "not-differentiable", "not kept in IR text");
  });
});

describe("customJvp", () => {
  test("serves forward mode and hessian", async () => {
    await expectValues(jvp(forward, [x], [np.ones([3])])[1], [6, 12, 18]);
    expect(hessian(forward)(np.array(2)).item()).toBe(36);
  });

  test("takes trees, integers and static values", async () => {
    const f = customJvp(
      ({ v }, n, mode) => ({ y: mode === "scale" ? v.mul(n) : v, n }),
      ([p, n, mode], [t]) => [f(p, n, mode), { y: t.v.mul(n).neg(), n: null }],
    );
    const n = np.array(4, { dtype: "int32" });
    await expectValues(grad((v) => f({ v }, n, "scale").y.sum())(x), [-4, -4, -4]);
  });

  test("may apply a linear function to its own tangent", async () => {
    const f = customJvp(
      (v) => v.mul(5),
      ([v], [t]) => [f(v), f(t)],
    );
    await expectValues(grad(total(f))(x), [5, 5, 5]);
  });

  test("may give zeros to a reverse rule", async () => {
    const flat = customJvp(
      (v) => v,
      ([v], [t]) => [v, np.zerosLike(t)],
    );
    await expectValues(jit(grad((v) => reverse(flat(v)).add(v).sum()))(x), [1, 1, 1]);
  });

  test.each([
    [([v]) => v, "tree-mismatch", "[result, tangent]"],
    [([v], [t]) => [v, t.sum()], "shape-mismatch", "The tangent from"],
    [([v], [t]) => [v.sum(), t], "shape-mismatch", "The result from"],
    [([v], [t]) => [v, t.mul(t)], "not-differentiable", "not linear"],
    [([v], [t]) => [v.add(t), t], "not-differentiable", "primals alone"],
    [([v], [t]) => [v, t.sin()], "not-differentiable", "not linear"],
  ])("reports a faulty rule only when it is used: %s", async (rule, code, message) => {
    const f = customJvp((v) => v, rule);
    await expectValues(jit(f, { target: "interpreter" })(x), [1, 2, 3]);
    expectFailure(() => grad(total(f))(x), code, message);
  });
});

describe("customVjp", () => {
  const clip = customVjp((_, v) => v, {
    fwd: (limit, v) => [v, { limit }],
    bwd: ({ limit }, g) => [null, np.minimum(g, limit)],
  });

  test("takes null for zeros", async () => {
    const [limit, v] = grad((l, u) => clip(l, u).mul(x).sum(), { argnums: [0, 1] })(2, x);
    expect(limit.item()).toBe(0);
    await expectValues(v, [1, 2, 2]);
  });

  test("applies bwd to each example of a vmap, and sums for a shared argument", () => {
    const f = (v) => vmap((limit) => clip(limit, v).mul(2.5))(x).sum();
    expect(grad(f)(1).item()).toBe(5.5);
  });

  test("gives bwd zeros for an unused result", async () => {
    const f = customVjp((v) => [v, v], { fwd: (v) => [[v, v], null], bwd: (_, [a, b]) => [a.mul(2).add(b.mul(7))] });
    await expectValues(grad((v) => f(v)[1].sum())(x), [7, 7, 7]);
  });

  test("refuses forward mode", () => {
    const inLoop = (v) => lax.scan((h) => [reverse(h), null], v, null, { length: 2 })[0];
    for (const f of [reverse, jit(reverse), inLoop])
      expectFailure(() => jvp(f, [x], [x]), "not-differentiable", "customJvp");
  });

  test("checks its rules", () => {
    const f = (bwd) => () => grad(total(customVjp((v) => v, { fwd: (v) => [v, null], bwd })))(x);
    expectFailure(
      f((_, g) => g),
      "tree-mismatch",
      "an array of 1",
    );
    expectFailure(
      f((_, g) => [g.sum()]),
      "shape-mismatch",
      "float32 [3]",
    );
    expectFailure(() => customVjp((v) => v, { fwd: (v) => v }), "invalid-argument", "bwd");
  });
});

describe("registerGradient", () => {
  afterEach(() => {
    for (const name of ["relu", "floor", "mul", "softmax", "cond"]) registerGradient(name, null);
  });
  const signs = np.array([-1, 0, 2]);

  test("replaces the reverse rule of a composite, in cached graphs too, until it is restored", async () => {
    const inner = jit(nn.relu);
    const gradients = [grad(total(inner)), jit(grad(total(inner))), grad(total(vmap(nn.relu)))];
    for (const g of gradients) await expectValues(g(signs), [0, 0, 1]);
    registerGradient("relu", ([v], [y], [g]) => [g.mul(v.add(y))]);
    for (const g of gradients) await expectValues(g(signs), [-1, 0, 4]);
    await expectValues(jvp(nn.relu, [signs], [x])[1], [0, 0, 3]);
    registerGradient("relu", null);
    for (const g of gradients) await expectValues(g(signs), [0, 0, 1]);
  });

  test("gives a gradient to a primitive that has none, inside loops too", async () => {
    registerGradient("floor", (_, __, [g]) => [g.mul(2)]);
    const loop = (v) => lax.scan((h) => [np.floor(h), null], v, null, { length: 3 })[0];
    await expectValues(grad(total(loop))(x), [8, 8, 8]);
  });

  test("sums the cotangent of a broadcast operand, and passes attributes", async () => {
    registerGradient("mul", ([a, b], _, [g]) => [g.mul(b).neg(), g.mul(a).neg()]);
    expect(grad((a) => x.mul(a).sum())(2).item()).toBe(-6);
    registerGradient("softmax", (_, __, [g], { axes }) => [g.add(axes[0])]);
    await expectValues(grad(total(nn.softmax))(np.zeros([1, 2])), [2, 2]);
  });

  test("an unused result has null for its cotangent", () => {
    let seen;
    registerGradient("cond", (inputs, _, cotangents) => {
      seen = cotangents.map(Boolean);
      return inputs.map(() => null);
    });
    const both = (v) => [v.sin(), v.cos()];
    vjp((v) => lax.cond(v.sum().greater(0), both, both, v)[1], x)[1](x);
    expect(seen).toEqual([false, true]);
  });

  test("checks the name and what the rule gives", () => {
    expectFailure(() => registerGradient("logSoftmax", () => []), "invalid-argument", 'Did you mean "log_softmax"?');
    registerGradient("relu", (_, __, [g]) => g);
    expectFailure(() => grad(total(nn.relu))(x), "tree-mismatch", "an array of 1");
  });
});

test.each([
  ["float32", "f32", 2],
  ["complex64", "c64", 4],
])("a reverse rule that is left in a graph gives zeros of %s", (dtype, short, count) => {
  const graph = parseIR(`tracefuse-ir 1
func @left(%t: f32[2]) -> (${short}[2]) {
  %0 = custom_linear %t {name = "f", residuals = 0, dtypes = ["${dtype}"], shapes = [[2]], rule = null} : ${short}[2]
  return %0
}`);
  const [{ data }] = interpret(graph, [{ dtype: "float32", shape: [2], data: Float32Array.of(1, 2) }]);
  expect(data).toEqual(new Float32Array(count));
});
