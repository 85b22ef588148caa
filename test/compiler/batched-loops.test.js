import { initThreads, jit, jvp, lax, np, spec, trace, tree, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { expectFailure } from "../support/errors.js";
import { sample, tensorFrom } from "../support/tensors.js";

const int = (value) => np.array(value, { dtype: "int32" });
const random = (shape, seed = 1) => tensorFrom(sample(shape, seed));
const valuesOf = (results) => tree.leaves(results).map((result) => [...result.data()]);
const runsByExample = (f, args) => stageText(trace(f, args), "kernels", {}).includes("a loop for each of");

function expectSameAsInterpreter(f, args, options = {}) {
  expect(valuesOf(jit(f, options)(...args))).toEqual(valuesOf(jit(f, { target: "interpreter" })(...args)));
}

const orbit = (a, b) =>
  lax.whileLoop(
    ([x, y, i]) => np.logicalAnd(i.less(30), x.square().add(y.square()).lessEqual(4)),
    ([x, y, i]) => [x.square().sub(y.square()).add(a), x.mul(y).mul(2).add(b), i.add(1)],
    [a, b, int(0)],
  );

const collatz = (start) =>
  lax.whileLoop(
    ([n]) => n.greater(1),
    ([n, steps]) => [
      lax.cond(
        np.mod(n, 2).equal(0),
        (v) => np.floorDivide(v, 2),
        (v) => v.mul(3).add(1),
        n,
      ),
      steps.add(1),
    ],
    [start, int(0)],
  );

function lorenz(_, state) {
  const [x, y, z] = state;
  return state.add(np.stack([y.sub(x), x.mul(z.neg().add(2)).sub(y), x.mul(y).sub(z)]).mul(0.125));
}

const grow = (x) =>
  lax.whileLoop(
    (v) => v.abs().max().less(20),
    (v) => v.abs().mul(1.5).add(0.25),
    x,
  );

const table = random([40], 9);
const whole = (x, dtype = "int32") => x.abs().mul(39).astype(dtype);

// 23 examples take a step of four vectors, one of a vector, and three scalar ones.
const BY_EXAMPLE = {
  "a while loop": [vmap(orbit), [23], [23]],
  "a while loop whose counter alone is used": [vmap((a, b) => orbit(a, b)[2]), [23], [23]],
  float64: [vmap((a, b) => orbit(a.astype("float64"), b.astype("float64"))), [23], [23]],
  "nested vmaps": [vmap(vmap(orbit)), [3, 7], [3, 7]],
  "a grid of two vectors": [(a, b) => vmap((y) => vmap((x) => orbit(x, y))(a))(b), [21], [5]],
  "a derivative": [(a, b) => jvp((x) => vmap(orbit)(x, b)[0], [a], [b]), [23], [23]],
  "integers and a branch": [vmap((x) => collatz(whole(x))), [23]],
  int64: [vmap((x) => collatz(whole(x, "int64"))), [23]],
  "a vector for each example": [vmap((x) => lax.foriLoop(0, 6, lorenz, x)), [23, 3]],
  "a reduction in the condition": [vmap(grow), [23, 3]],
  "a bound for each example": [vmap((x) => lax.foriLoop(0, whole(x), (i, v) => v.add(table.get(i)), x)), [23]],
  "a scan of shared rows": [vmap((x) => lax.scan((v, t) => [v.mul(t).add(1), null], x, table)[0]), [23]],
  "a loop in a loop": [vmap((x) => lax.foriLoop(0, 2, (_, v) => grow(v).mul(0.25), x)), [23, 2]],
  "state that swaps": [(a, b) => lax.foriLoop(0, 5, (_, [p, q]) => [q, p.add(q)], [a, b]), [23], [23]],
  "a counter that all examples share": [
    (x) =>
      lax.whileLoop(
        ([i]) => i.less(5),
        ([i, v]) => [i.add(1), i.equal(2).astype("float32").add(v)],
        [int(0), x],
      ),
    [23],
  ],
};

const repeated = (step) => (x) => lax.foriLoop(0, 3, (_, v) => step(v), x);

const TOGETHER = {
  "a shift": [repeated((v) => v.add(np.pad(v, [[1, 0]]).get(":-1"))), [23]],
  "a reversal": [repeated((v) => v.mul(2).add(np.flip(v))), [23]],
  "a transpose": [repeated((v) => v.mul(2).add(v.T)), [17, 17]],
  "a maximum of all": [repeated((v) => v.sub(v.max())), [23]],
  "a gather from other examples": [repeated((v) => v.get(whole(v.clip(-0.5, 0.5))).mul(0.5)), [23]],
  "state that moves on while any example is running": [
    (x) =>
      lax.whileLoop(
        ([running]) => running.any(),
        ([running, v]) => [np.logicalAnd(running, v.less(3)), v.add(0.25)],
        [x.less(3), x],
      ),
    [23],
  ],
};

describe.each([
  ["runs for each example", BY_EXAMPLE, true],
  ["runs on the whole batch", TOGETHER, false],
])("%s", (_, programs, expected) => {
  test.each(Object.keys(programs))("%s", (name) => {
    const [f, ...shapes] = programs[name];
    const args = shapes.map((shape, i) => random(shape, i + 1));
    expect(runsByExample(f, args)).toBe(expected);
    expectSameAsInterpreter(f, args);
  });
});

test("the number of examples may be symbolic", () => {
  const specs = [spec("float32", ["n", 3])];
  expect(runsByExample(vmap(grow), specs)).toBe(true);
  for (const n of [0, 1, 23]) expectSameAsInterpreter(vmap(grow), [random([n, 3])], { specs });
});

test("threads share the examples", async () => {
  await initThreads(2);
  const args = [random([5003]), random([5003], 2)];
  expect(stageText(trace(vmap(orbit), args), "wat", { threads: 2 })).toContain('"share"');
  expect(valuesOf(jit(vmap(orbit), { threads: 2 })(...args))).toEqual(valuesOf(jit(vmap(orbit))(...args)));
});

test.each([1, 2])("a timeout stops one example that never ends, with %i threads", async (threads) => {
  await initThreads(2);
  const double = (x) =>
    lax.whileLoop(
      (v) => v.less(9),
      (v) => v.mul(2),
      x,
    );
  const f = jit(vmap(double), { timeout: 50, threads });
  await expectFailure(() => f(np.ones([50_000]).at(40_000).set(0)), "timeout");
  expect(
    f(np.ones([50_000]))
      .min()
      .item(),
  ).toBe(16);
});

test.each(["int32", "uint32"])("vectors of %s divide by constants", (dtype) => {
  const edges = [0, 1, 2, 6, 7, 2 ** 31 - 1, 2 ** 31 - 2, 2 ** 31].flatMap((x) => [x, -x]);
  const values = [...edges, ...sample([48]).data.map((x) => x * 2 ** 31)];
  const x = np.array((dtype === "int32" ? Int32Array : Uint32Array).from(values));
  const divisors = [
    1,
    2,
    3,
    7,
    10,
    641,
    2 ** 16,
    2 ** 30,
    2 ** 31 - 1,
    ...(dtype === "uint32" ? [2 ** 31, 2 ** 32 - 1] : []),
  ];
  expectSameAsInterpreter((v) => divisors.map((divisor) => [np.floorDivide(v, divisor), np.fmod(v, divisor)]), [x]);
});
