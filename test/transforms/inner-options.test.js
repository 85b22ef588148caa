import { checkpoint, compile, GradientTape, grad, jacfwd, jit, lax, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";

/** Ways to call a function of a scalar inside something else. */
const AROUND = Object.entries({
  grad,
  jacfwd,
  vmap: (f) => (x) => vmap(f)(x.reshape(1)),
  jit: (f) => jit((x) => f(x)),
  interpreter: (f) => jit((x) => f(x), { target: "interpreter" }),
  "a longer timeout": (f) => jit(grad(f), { timeout: 1e6 }),
  "jit in jit in grad": (f) => grad(jit((x) => f(x), { deterministic: true })),
  scan: (f) => (x) => lax.scan((y) => [f(y), null], x, null, { length: 1 }),
  cond: (f) => (x) => lax.cond(true, f, (y) => y, x),
  "grad of a constant": (f) => (x) => grad((y) => y.mul(f(x)))(1),
  "checkpoint under a tape": (f) => (x) => checkpoint(f)(new GradientTape().watch(x)),
});

// It ends by itself, so that a lost timeout fails the test and does not hang it.
const spin = (x) =>
  x.mul(
    lax.whileLoop(
      ([i]) => i.less(1e8),
      ([i, s]) => [i.add(1), s.cos()],
      [np.array(0, { dtype: "int32" }), 1],
    )[1],
  );

describe.each(AROUND)("inside %s", (_, around) => {
  const call = (f, options, x) => () => around(jit(f, options))(np.array(x));

  test("timeout", () => {
    expectFailure(call(spin, { timeout: 20 }, 1), "timeout", /20 ms.*inner-options\.test\.js/s);
  });

  test("checkOutputNumerics", () => {
    expectFailure(call(np.exp, { debug: { checkOutputNumerics: true } }, 100), "check-failed", "Inf");
  });

  test("findNaN", () => {
    expectFailure(call(np.sqrt, { debug: { findNaN: true } }, -1), "check-failed", "made a NaN");
  });
});

test("a function without a loop sets no time limit for its caller", () => {
  const step = jit(np.cos, { timeout: 1 });
  const fixedPoint = jit((x) => lax.foriLoop(0, 3e6, (_, y) => step(y), x));
  expect(fixedPoint(1).item()).toBeCloseTo(0.739085, 5);
});

test("an artefact is as if the options had been given to compile", async () => {
  const f = (x) => lax.foriLoop(0, 3, (_, y) => y.matmul(y), x);
  const filesOf = async (inner, outer) => {
    const jitted = jit(f, inner);
    const main = (x) => jitted(x);
    return (await compile(main, [spec("float32", [64, 64])], outer)).files;
  };
  const plain = await filesOf({}, {});
  for (const options of [{ deterministic: true }, { timeout: 50 }]) {
    const files = await filesOf(options, {});
    expect(files).toEqual(await filesOf({}, options));
    expect(files).not.toEqual(plain);
  }
});
