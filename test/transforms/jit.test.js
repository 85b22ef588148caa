import {
  checkNumerics,
  createTracingEngine,
  grad,
  jit,
  jvp,
  lax,
  np,
  registerTracingEngineFactory,
  setDefaultTracingEngine,
  tree,
  valueAndGrad,
  vjp,
} from "tracefuse";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { expectFailure } from "../support/errors.js";

const ints = (values) => np.array(values, { dtype: "int32" });
const plain = (result) => tree.map((x) => x.toArray(), result);

/** `f` under `jit`, and how often it has been traced. */
function counted(f, options) {
  const spy = vi.fn(f);
  return [jit(spy, options), () => spy.mock.calls.length];
}

describe.each(["wasm", "interpreter"])("jit on %s", (target) => {
  test("takes and gives trees, and matches keys in any order", () => {
    const [f, traces] = counted(({ a, b }, list) => ({ z: a.sub(b), rest: [list[1], null, a] }), { target });
    const a = np.array([5, 6]);
    const b = np.array([1, 2]);
    const wanted = { z: [4, 4], rest: [[7], null, [5, 6]] };
    expect(plain(f({ a, b }, [null, Float32Array.of(7)]))).toEqual(wanted);
    expect(plain(f({ b, a }, [null, Float32Array.of(7)]))).toEqual(wanted);
    expect(traces()).toBe(1);
  });

  test("traces numbers, and keys on wholeness only where the trace asked", () => {
    const [scale, scaleTraces] = counted((x, n) => x.mul(n), { target });
    expect([2, 0.5, 3].map((n) => scale(np.array(4), n).item())).toEqual([8, 2, 12]);
    expect(scaleTraces()).toBe(1);
    expect([2, 0.5, 16777217].map((n) => String(scale(ints(1), n)))).toEqual(
      [ints(2), np.array(0.5), ints(16777217)].map(String),
    );
    expect(scaleTraces()).toBe(3);
    expectFailure(() => scale(ints(1), 2 ** 31), "number-out-of-range", "2147483648");
    expect(jit((x, i) => jit((j) => x.get(j))(i), { target })(np.array([7, 8, 9]), -1).item()).toBe(9);
  });

  test("keeps booleans, strings and staticArgnums static", () => {
    const [f, traces] = counted((x, flip, op, { size }) => np.zeros([size])[op](flip ? x.neg() : x), {
      target,
      staticArgnums: 3,
    });
    expect(f(1, true, "add", { size: 2 }).toArray()).toEqual([-1, -1]);
    expect(f(2, true, "add", { size: 2 }).toArray()).toEqual([-2, -2]);
    expect(f(2, false, "sub", { size: 1 }).toArray()).toEqual([-2]);
    expect(traces()).toBe(2);
  });

  test("reads a typed array afresh at each call, and keeps nothing of it", () => {
    const identity = jit((x) => x, { target });
    const data = new Float32Array(5000).fill(1);
    const first = identity(data);
    data.fill(2);
    expect([identity(data).data()[4999], first.data()[4999]]).toEqual([2, 1]);
  });

  test("reports the first check that fails, and works afterwards", () => {
    const f = (a, b) => checkNumerics(a, "Checking a").add(checkNumerics(b, "Checking b"));
    const checked = jit(f, { target });
    const fine = np.array([1, 2]);
    expectFailure(
      () => checked(fine, np.array([1, Number.NaN])),
      "check-failed",
      /^Checking b : Tensor had NaN values\n {2}at .*jit\.test/,
    );
    expectFailure(
      () => checked(np.array([Infinity, Number.NaN]), Number.NaN),
      "check-failed",
      "Checking a : Tensor had Inf and NaN values",
    );
    expectFailure(() => checked(fine, -Infinity), "check-failed", "Checking b : Tensor had Inf values");
    expect(checked(fine, fine).toArray()).toEqual([2, 4]);
    const unchecked = jit(f, { target, removeChecks: true });
    expect([unchecked(1, Number.NaN).item(), jit((x) => unchecked(x, x))(Number.NaN).item()]).toEqual([
      Number.NaN,
      Number.NaN,
    ]);
  });

  test("honours stopGradient under grad, even after a compiled call", () => {
    const f = jit((x) => x.mul(lax.stopGradient(x)), { target });
    expect([f(np.array(3)).item(), grad(f)(np.array(3)).item(), jit(grad(f), { target })(3).item()]).toEqual([9, 3, 3]);
  });
});

describe("tensors in wasm memory", () => {
  test("keep their values when later calls need the room", () => {
    const step = jit((x) => x.add(1));
    const history = [np.zeros([300_000])];
    for (let i = 0; i < 60; i++) history.push(step(history[i]));
    expect(history.map((x) => x.data()[299_999])).toEqual(history.map((_, i) => i));
  });

  test("and so do the weights of many functions", () => {
    const functions = Array.from({ length: 8 }, (_, i) => {
      const w = np.full([2048, 2048], i);
      return jit((x) => x.matmul(w));
    });
    for (let round = 0; round < 2; round++) {
      expect(functions.map((f) => f(np.ones([2048])).data()[2047])).toEqual(functions.map((_, i) => 2048 * i));
    }
  });

  test("cannot be used once disposed", () => {
    const x = jit((y) => y.add(1))(np.zeros([5000]));
    x.dispose();
    expectFailure(() => x.sum(), "disposed-tensor");
  });
});

describe("derivatives", () => {
  const f = ({ w, b }, x) => w.mul(x).add(b).square().sum();
  const parameters = { w: np.array([1, 2]), b: np.array(1) };
  const x = np.array([3, 4]);

  test("have the structure of the arguments", () => {
    expect(plain(valueAndGrad(f, { argnums: [0, 1] })(parameters, x))).toEqual([97, [{ w: [24, 72], b: 26 }, [8, 36]]]);
    expect(plain(jvp(f, [parameters, x], [{ b: 1, w: np.zeros([2]) }, np.array([1, 0])]))).toEqual([97, 34]);
    expect(plain(vjp((y) => [y.mul(2), y.argmax()], x)[1]([np.array([1, 5]), null]))).toEqual([[2, 10]]);
  });

  test("pass auxiliary data through", () => {
    const [gradient, aux] = grad((y) => [y.square(), { twice: y.mul(2), note: "text" }], { hasAux: true })(3);
    expect([gradient.item(), aux.twice.item(), aux.note]).toEqual([6, 6, "text"]);
  });

  test("nest, and keep the variables of each level apart", () => {
    expect(grad(grad(grad((y) => y.sin())))(1).item()).toBeCloseTo(-Math.cos(1), 6);
    expect(grad((y) => y.mul(grad((z) => y.add(z))(1)))(1).item()).toBe(1);
    expect(grad((y) => jit((z) => z.mul(y))(y))(3).item()).toBe(6);
  });

  test("may branch on a bool outside jit, but not read a float", () => {
    const piecewise = (y) => (y.greater(0).item() ? y.mul(y).mul(y) : y.neg());
    expect([grad(piecewise)(2).item(), grad(piecewise)(-2).item(), grad(grad(piecewise))(2).item()]).toEqual([
      12, -1, 12,
    ]);
    expectFailure(() => jit(grad(piecewise))(2), "traced-value");
    expectFailure(() => grad((y) => y.mul(y.item()))(2), "traced-value", "lose its derivative");
  });

  test("check the cotangent at checkNumerics", () => {
    const root = grad((y) => checkNumerics(y, "y").sqrt());
    expectFailure(() => root(0), "check-failed", "detected in gradient. y : Tensor had Inf values");
  });

  test("need a float scalar of floats", () => {
    expectFailure(() => grad((y) => y)(x), "not-differentiable", "float32 [2]");
    expectFailure(() => grad((y) => y.mul(0.5))(ints(1)), "not-differentiable", "int32");
    expectFailure(() => jvp(f, [parameters, x], [{ w: x }, x]), "tree-mismatch", "{b, w}");
  });
});

describe("tracing", () => {
  test("refuses leaked values, async functions and unknown options", () => {
    let leaked;
    jit((x) => (leaked = x.add(1)))(1);
    expectFailure(() => leaked.add(1), "leaked-tracer");
    expectFailure(() => jit((x) => x.add(leaked))(1), "leaked-tracer");
    expectFailure(() => jit(async (x) => x)(1), "async-function");
    expectFailure(() => jit((x) => x, { fast: true }), "invalid-option", '"fast"');
    expectFailure(() => jit((x, n) => np.zeros([n]).add(x))(1, 2), "traced-value", "staticArgnums");
  });

  test("goes through the default engine, and a change of engine clears the caches", () => {
    const kinds = [];
    const factory = (name) => {
      const inner = createTracingEngine("graph", name);
      const addOperation = (kind, ...rest) => {
        kinds.push(kind);
        return inner.addOperation(kind, ...rest);
      };
      return { ...inner, addOperation };
    };
    const f = jit((x) => x.exp().neg());
    f(np.array(0));
    registerTracingEngineFactory("logging", factory);
    registerTracingEngineFactory("logging", factory);
    onTestFinished(() => setDefaultTracingEngine("graph"));
    setDefaultTracingEngine("logging");
    expect([f(np.array(0)).item(), kinds]).toEqual([-1, ["exp", "neg"]]);
    expectFailure(() => registerTracingEngineFactory("logging", () => factory()), "tracing-engine", "already");
    expectFailure(() => setDefaultTracingEngine("missing"), "tracing-engine", '"graph", "logging"');
  });

  test("does not recurse on the depth of a graph", () => {
    const chain = (x) => Array.from({ length: 6000 }).reduce((y) => y.mul(-1).add(1), x);
    expect(plain(jit(valueAndGrad(chain))(0.25))).toEqual([0.25, 1]);
  });
});
