import {
  checkGrads,
  checkNumerics,
  checkpoint,
  customVjp,
  grad,
  hessian,
  jit,
  jvp,
  lax,
  np,
  spec,
  trace,
  vmap,
} from "tracefuse";
import { describe, expect, test } from "vitest";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor, sample, sizeOf, tensorFrom, valuesOf } from "../support/tensors.js";

const int = (values) => np.array(values, { dtype: "int32" });
const random = (shape, seed) => tensorFrom(sample(shape, seed));
const interpreted = (f) => jit(f, { target: "interpreter" });
const expectSame = async (got, wanted) =>
  expectTensor(got, { data: await valuesOf(wanted), shape: wanted.shape }, CLOSE);

/** The same functions as JavaScript loops and `np.where`, which need none of the rules under test. */
const unrolled = {
  scan(f, init, xs, { reverse } = {}) {
    const entries = [...[...xs].entries()];
    const ys = [];
    let state = init;
    for (const [i, x] of reverse ? entries.reverse() : entries) [state, ys[i]] = f(state, x);
    return [state, np.stack(ys)];
  },
  foriLoop: (lower, upper, f, init) =>
    Array.from({ length: upper - lower }).reduce((state, _, i) => f(int(lower + i), state), init),
  cond: (p, yes, no, ...operands) => np.where(p, yes(...operands), no(...operands)),
  dynamicSliceInDim: (x, start, size) => x.get(np.arange(size).add(start)),
  dynamicUpdateSliceInDim: (x, update, start) => x.at(np.arange(update.shape[0]).add(start)).set(update),
};

// Each takes w: [2, 2] and xs: [3, 2].
const PROGRAMS = {
  "a recurrence in reverse": (control) => (w, xs) => {
    const step = ([h, delayed], x) => [[np.tanh(h.matmul(np.sin(w)).add(x.mul(x))), h], delayed.mul(x)];
    const [[h], ys] = control.scan(step, [np.ones([2]), np.ones([2])], xs, { reverse: true });
    return h.sum().add(ys.square().sum());
  },
  "branches in nested loops": (control) => (w, xs) => {
    const inner = (x) => (i, h) =>
      control.cond(
        x.get(i).greater(0),
        (v) => np.sin(v.matmul(w)),
        (v) => np.exp(v.mul(x)).mul(w.get(i)),
        h,
      );
    return control.scan((h, x) => [control.foriLoop(0, 2, inner(x), h), h], w.get(0), xs)[0].sum();
  },
  "slices at traced places": (control) => (w, xs) => {
    const offset = np.argmax(xs.get(0));
    const body = (i, rows) => {
      const block = control.dynamicSliceInDim(xs, i, 2).mul(control.dynamicSliceInDim(rows, offset, 2));
      return control.dynamicUpdateSliceInDim(rows, block.add(w), np.abs(offset.sub(i)), 0);
    };
    return control.foriLoop(0, 2, body, np.cos(xs)).square().sum();
  },
};

describe.each(Object.entries(PROGRAMS))("%s", (_, program) => {
  const w = random([2, 2], 1);
  const xs = random([3, 2], 2);
  const ws = random([4, 2, 2], 3);
  const xss = random([4, 3, 2], 4);
  const both = (f) => (a, b) => np.concatenate(grad(f, { argnums: [0, 1] })(a, b));

  test.each(modes.slice(0, 3))("has the gradient of its unrolled form, %s", async (_, prepare) => {
    await expectSame(prepare(both(program(lax)))(w, xs), both(program(unrolled))(w, xs));
  });

  test("agrees with central differences, to second order", () => {
    checkGrads(program(lax), [w, xs], { order: 2 });
  });

  test.each([
    [0, 0],
    [null, 0],
    [0, null],
  ])("batches over the axes %s and %s, inside and outside grad", async (...inAxes) => {
    const args = [inAxes[0] === 0 ? ws : w, inAxes[1] === 0 ? xss : xs];
    const lanes = [0, 1, 2, 3].map((i) => args.map((arg, j) => (inAxes[j] === 0 ? arg.get(i) : arg)));
    const wanted = np.stack(lanes.map((lane) => both(program(unrolled))(...lane)));
    await expectSame(jit(vmap(both(program(lax)), { inAxes }))(...args), wanted);
    const total = (a) => vmap(program(lax), { inAxes })(a, args[1]).sum();
    const slopes = wanted.get(":", ":2");
    await expectSame(interpreted(grad(total))(args[0]), inAxes[0] === 0 ? slopes : slopes.sum(0));
  });
});

describe("whileLoop", () => {
  /** x to the first power that reaches 10. */
  const power = (x) =>
    lax.whileLoop(
      (y) => y.less(10),
      (y) => y.mul(x),
      x,
    );

  test("has a forward derivative, and no reverse one", async () => {
    await expectTensor(jvp(power, [2], [1])[1], { data: [32] });
    const error = expectFailure(() => grad(power)(2), "not-differentiable", "lax.scan");
    expect(error.position.file).toMatch(/control-transforms\.test\.js$/);
    const traced = (x, n) => lax.foriLoop(0, n, (_, y) => y.mul(x), 1);
    expectFailure(() => jit(grad(traced))(2, 3), "not-differentiable", "staticArgnums");
    await expectTensor(grad((x) => lax.stopGradient(power(x)).mul(x))(2), { data: [16] });
  });

  test.each(modes)("stops each lane at its own time, %s", async (_, prepare) => {
    await expectTensor(prepare(vmap(power))(np.array([2, 3, 11])), { data: [16, 27, 11] });
  });

  test("checks only the lanes that are still running", async () => {
    const f = (n) =>
      lax.whileLoop(
        ([i]) => i.greater(0),
        ([i, sum]) => [i.sub(1), sum.add(checkNumerics(np.divide(2, i), "term"))],
        [n, 0],
      )[1];
    await expectTensor(vmap(f)(np.array([0, 2, 1])), { data: [0, 3, 2] });
  });
});

describe.each(modes.slice(0, 3))("a batched cond, %s", (_, prepare) => {
  test("checks only the lanes that take a branch", async () => {
    const f = (limit) =>
      prepare(
        vmap((x) =>
          lax.cond(
            x.greater(limit),
            () => checkNumerics(np.log(x), "log"),
            () => x,
          ),
        ),
      );
    await expectTensor(f(0)(np.array([-1, 1])), { data: [-1, 0] });
    await expectTensor(f(0)(np.array([-1, -2])), { data: [-1, -2] });
    await expectTensor(f(0)(np.zeros([0])), { data: [] });
    expectFailure(() => f(-5)(np.array([-1, 1])), "check-failed", "log");
  });

  test("lets no NaN into a gradient from the branch not taken", async () => {
    const f = (w, xs) =>
      vmap((x) =>
        lax.cond(
          x.greater(0),
          () => np.sqrt(x.mul(w)),
          () => x,
        ),
      )(xs).sum();
    const run = prepare(grad(f, { argnums: [0, 1] }));
    const [dw, dxs] = run(1, np.array([-1, 4]));
    await expectTensor(dw, { data: [1] });
    await expectTensor(dxs, { data: [1, 0.25] });
    await expectTensor(run(1, np.array([-1, -4]))[0], { data: [0] });
  });
});

test("a scan differentiates through checkpoint and customVjp, twice, and over any length", async () => {
  const product = (step) => (xs) => lax.scan((p, x) => [step(p, x), null], 1, xs)[0];
  const xs = np.array([2, 3, 5]);
  await expectTensor(interpreted(hessian(product(checkpoint(np.multiply))))(xs), { data: [0, 5, 3, 5, 0, 2, 3, 2, 0] });
  const asIfSum = customVjp((p, x) => p.mul(x), { fwd: (p, x) => [p.mul(x), null], bwd: (_, g) => [g, g] });
  await expectTensor(interpreted(grad(product(asIfSum)))(xs), { data: [1, 1, 1] });
  const anyLength = jit(grad(product(np.multiply)), { specs: [spec("float32", ["n"])] });
  await expectTensor(anyLength(xs), { data: [15, 10, 6] });
  await expectTensor(anyLength(np.zeros([0])), { data: [] });
});

test.each([0, null])("blocks move in two axes for each lane, with the operand's axis %s", async (axis) => {
  const xs = random([3, 3, 2, 4], 5);
  const starts = int([
    [0, 9],
    [1, -3],
    [-9, 0],
  ]);
  const f = (x, [i, j]) => {
    const block = lax.dynamicSlice(x, [i, 0, j], [2, 2, 3]);
    return lax.dynamicUpdateSlice(x, block.square(), [j, 0, i]);
  };
  const wanted = np.stack([...starts].map((start, lane) => f(xs.get(axis === 0 ? lane : 0), start)));
  await expectSame(jit(vmap(f, { inAxes: [axis, 0] }))(axis === 0 ? xs : xs.get(0), starts), wanted);
});

test("nested batches of branches hold loops that only their own lanes could finish", async () => {
  const countDown = (n, step) =>
    lax
      .whileLoop(
        (i) => np.notEqual(i, 0),
        (i) => i.sub(step),
        n,
      )
      .add(n);
  const f = (n, step) => lax.switch(np.remainder(n, step), [countDown, () => -1], n, step);
  const table = vmap(vmap(f, { inAxes: [0, null] }), { inAxes: [null, 0] });
  await expectTensor(jit(table)(int([2, 3, 6]), int([2, 3, 7])), { data: [2, -1, 6, -1, 3, 6, -1, -1, -1] });
});

describe("the optimized graph", () => {
  const scans = (f, ...shapes) => {
    const specs = shapes.map((shape) => spec("float32", shape));
    return optimize(trace(f, specs), {}).operations.filter((op) => op.kind === "scan");
  };
  const kinds = (scan) => scan.regions[0].operations.map((op) => op.kind);
  const stackedSizes = (scan) => scan.results.slice(scan.attributes.carries).map(({ type }) => sizeOf(type.shape));

  test("stacks neither weights, nor what is made of them, nor xs", () => {
    const step = (w) => (h, x) => [
      lax
        .cond(
          x.sum().greater(0),
          () => h.matmul(w),
          () => h,
        )
        .matmul(np.sin(w))
        .mul(x),
      null,
    ];
    const [forward] = scans(
      grad((w, xs) => lax.scan(step(w), np.ones([3]), xs)[0].sum()),
      [3, 3],
      [7, 3],
    );
    // The index of the branch, and the two operands of the products.
    expect(stackedSizes(forward).sort((a, b) => a - b)).toEqual([7, 21, 21]);
  });

  test("drops unused state and outputs, and hoists invariants", () => {
    const f = (w, xs) => lax.scan(([a, b], x) => [[a.add(np.exp(w)), np.sin(b).add(x)], b], [w, w], xs)[0][0];
    const [scan] = scans(f, [], [5]);
    expect([scan.inputs.length, scan.results.length, kinds(scan)]).toEqual([2, 1, ["add"]]);
  });

  test("adds the gradient of an indexed read where it was read", () => {
    const f = (x) => lax.foriLoop(0, 100, (i, sum) => sum.add(x.get(i).mul(lax.dynamicIndexInDim(x, i).sum())), 0);
    const backward = scans(grad(f), [100]).at(-1);
    const wide = backward.regions[0].operations.filter((op) => op.results[0].type.shape[0] === 100);
    expect(wide.map((op) => op.kind).sort()).toEqual(["dynamic_update_slice", "scatter"]);
  });

  test("keeps a check in a loop whose results are unused, and never runs a loop to fold it", () => {
    const f = (x) => [lax.foriLoop(0, 2, (_, y) => checkNumerics(y.sub(1).log(), "inside"), x), x][1];
    expectFailure(() => jit(f)(np.array(2)), "check-failed", "inside");
    expect(scans(() => lax.foriLoop(0, 2 ** 30, (_, y) => np.cos(y), 0))).toHaveLength(1);
  });
});
