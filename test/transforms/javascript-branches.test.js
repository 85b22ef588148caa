import { debug, grad, jit, lax, nn, np, optim, spec, trace, vjp, vmap } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { BOOL, graph, modelBytes, node, port } from "../support/onnx-graphs.js";

const traceOnScalar = (f) => trace(f, [spec("float32", [])]);
const positive = (x) => x.greater(0);
const flags = (x) => positive(x).reshape(1);
const checked = (x) => debug.assert(positive(x), "positive");

test.each([
  (x) => np.lexsort(flags(x)),
  (x) => np.pad(flags(x), 0, { constantValues: flags(x) }),
  (x) => np.unstack(positive(np.tile(x, 2)))[0],
  (x) => [...positive(np.tile(x, 2))][1],
  (x) => np.zerosLike(positive(x)),
  (x) => np.isnan(positive(x)),
  (x) => x.at("...").set(positive(x)),
  (x) => vjp(nn.relu, x)[0],
  (x) => jit((y, _) => y)(x, positive(x)),
  (x) => jit((y) => [y, positive(y)])(x)[0],
  (x) => [checked(x), x][1],
  (x) => [jit(checked, { removeChecks: true })(x), x][1],
  (x) => [lax.cond(positive(x), checked, checked, x), x][1],
  (x) => [positive(x).dispose(), x][1],
  (x) => vmap((y, _) => y, { inAxes: [0, null] })(x.reshape(1), positive(x)),
  (x) => lax.switch(0, [() => x], { flag: positive(x) }),
  (x) => lax.foriLoop(0, 2, (_, [y]) => [y, positive(y)], [x, false])[0],
  (x) => optim.clipByGlobalNorm(x).update({}, null),
])("%s has no branch", (f) => {
  expect(() => traceOnScalar(f)).not.toThrow();
});

test.each([
  (x) => (positive(x) ? x : 0),
  (x) => (flags(x) ? x : 0),
  (x) => (np.isfinite(x) ? x : 0),
  (x) => (np.all(positive(x)) ? x : 0),
  (x) => (np.asarray(np.isnan(x)).any() ? x : 0),
  (x) => np.where(positive(x) && x.less(1), x, 0),
  (x) => (flags(x).get(0) ? x : 0),
  (x) => (jit(positive)(x) ? x : 0),
  (x) => grad((y) => (positive(y) ? y : y.neg()))(x),
  (x) => vmap((y) => (positive(y) ? y : y.neg()))(x.reshape(1)),
  (x) => lax.foriLoop(0, 2, (i) => (np.less(i, 1) ? x : x.neg()), x),
  (x) => lax.switch(0, [() => (positive(x) ? x : x.neg())]),
  (x) => lax.associativeScan((a, b) => (np.any(a.less(b)) ? a : b), np.tile(x, 2)),
  (x) => {
    const optimizer = optim.sgd((step) => (step.less(10) ? 0.1 : 0.01));
    return optimizer.update(x, optimizer.init(x));
  },
])("%s is refused", (f) => {
  expectFailure(() => traceOnScalar(f), "traced-value", /never used.*javascript-branches\.test\.js:\d+/s);
});

test("under grad alone, a bool that is read may decide a branch", () => {
  expect(grad((x) => (positive(x).item() ? x : x.neg()))(-3).item()).toBe(-1);
});

test("a branch on a traced argument is refused", () => {
  const x = np.array([3, 4]);
  const scale = (y, _, rate) => (rate ? y.mul(2) : y.mul(3));
  expectFailure(() => jit(scale)(x, 5, 0), "traced-value", "its argument rate");
  expectFailure(() => jit(scale)(x, 5, np.array(false)), "traced-value", "its argument rate");
  expectFailure(() => vmap(scale)(x, x, x.greater(3)), "traced-value", "its argument rate");
  expect(jit(scale)(x, 5, false).toArray()).toEqual([9, 12]);
  expect(jit(scale, { staticArgnums: 2 })(x, 5, 0).toArray()).toEqual([9, 12]);
});

test("an argument that is merely unused is no branch", () => {
  expect(jit((x, _) => x.mul(2))(3, 0).item()).toBe(6);
  expect(jit((x, flag) => x.reshape(flag.shape.concat(1)))(3, np.array(true)).toArray()).toEqual([3]);
  let traces = 0;
  expect(jit((x, _) => x.mul(++traces))(3, 0).item()).toBe(3);
});

test("allclose and arrayEqual give booleans, and refuse what is traced", () => {
  const a = np.array([1, 2, 3]);
  expect([np.allclose(a, a.add(1e-6)), np.allclose(a, a.add(5))]).toEqual([true, false]);
  expect([np.arrayEqual(a, [1, 2, 3]), np.arrayEqual(a, a.add(5)), np.arrayEqual(a, [a.data()])]).toEqual([
    true,
    false,
    false,
  ]);
  expect(jit((x) => (np.allclose(a, 0) ? x : x.neg()))(1).item()).toBe(-1);
  for (const compare of [np.allclose, np.arrayEqual]) {
    expectFailure(() => jit(compare)(a, a), "traced-value", "np.isclose(a, b).all()");
  }
});

test("an imported model may leave bools unused", () => {
  const nodes = [node("Less", "x,x", "dead"), node("Neg", "x", "y")];
  const model = loadOnnx(modelBytes(graph([port("x", []), port("flag", [], BOOL)], nodes, "y")));
  expect(jit(grad((x) => model.call({ x, flag: positive(x) }).y))(3).item()).toBe(-1);
  expect(jit(model.call)({ x: 3, flag: np.array(false) }).y.item()).toBe(-3);
});
