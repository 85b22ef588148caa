import { readFileSync } from "node:fs";
import {
  checkpoint,
  compile,
  customVjp,
  grad,
  jit,
  lax,
  nn,
  np,
  optim,
  parseIR,
  random,
  spec,
  special,
  trace,
  vmap,
} from "tracefuse";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { errorOf } from "../support/errors.js";
import { targets } from "../support/targets.js";

const debug = { findNaN: true };
const SOURCE = readFileSync(new URL(import.meta.url), "utf8").split("\n");

/** The place of the line of this file that ends in the comment `label`. */
const lineOf = (label) => SOURCE.findIndex((line) => line.endsWith(`// ${label}`)) + 1;
const at = (label) => `at find-nan.test.js:${lineOf(label)}`;

function distance(a, b) {
  const squares = a.sub(b).square().sum(); // squares
  return np.sqrt(squares); // root
}
const guardedRoot = (x) => np.where(x.greater(0), np.sqrt(x), 0).sum(); // guarded
const root = (x) => np.sqrt(x); // plain
const rootUnlessLow = (x) => lax.cond(x.greater(-5), root, (low) => low.mul(2), x);
const tour = (start, points) =>
  lax.scan((sum, point) => [sum.add(distance(start, point)), null], np.array(0), points)[0]; // tour

const point = np.array([1, 2]);
const FROM_ROOT = `The infinity came from the gradient of sqrt ${at("root")}, in div(0.5, 0).`;

describe.each(targets)("findNaN on %s", (target) => {
  const run = async (f, args, options) => [...(await jit(f, { target, debug, ...options })(...args).read())];
  async function failure(f, args, options) {
    const error = await run(f, args, options).then(
      () => expect.fail("Nothing was reported."),
      (thrown) => thrown,
    );
    expect(error.code, error.stack).toBe("check-failed");
    return error;
  }
  const reason = async (...call) => (await failure(...call)).reason;

  test("names the first op, its operands and the index, at symbolic sizes", async () => {
    const f = (x) => root(x).sub(9).log();
    const options = { specs: [spec("float32", ["n", 3])] };
    const error = await failure(
      f,
      [
        np.array([
          [1, 4, 9],
          [16, 25, -2],
        ]),
      ],
      options,
    );
    expect(error.reason).toBe(`sqrt ${at("plain")} made a NaN: sqrt(-2) at index [1, 2].`);
    expect(error.position.line).toBe(lineOf("plain"));
    expect(await run(f, [np.zeros([0, 3])], options)).toEqual([]);
  });

  test("follows the NaN of a distance's gradient back to sqrt", async () => {
    const text = await reason(grad(jit(distance)), [point, point]);
    expect(text).toContain(`The gradient of mul ${at("squares")} made a NaN`);
    expect(text).toContain(FROM_ROOT);
  });

  test("names the sqrt that a where hides", async () => {
    const text = await reason(grad(guardedRoot), [np.array([4, -1])]);
    expect(text).toContain(`sqrt ${at("guarded")} made a NaN: sqrt(-1) at index [1].`);
    expect(text).toContain(`gradient of sqrt ${at("guarded")}`);
  });

  test("gives the forward iteration for the gradient of a scan", async () => {
    const text = await reason(grad(tour), [
      point,
      np.array([
        [0, 0],
        [1, 2],
        [5, 5],
        [6, 6],
        [7, 7],
      ]),
    ]);
    expect(text).toContain(`in iteration 1 of the loop ${at("tour")}.`);
    expect(text).toContain(FROM_ROOT);
  });

  test("counts every enclosing loop", async () => {
    const countDown = (x) =>
      lax.whileLoop(
        ([i]) => i.less(3),
        ([i, y]) => [i.add(1), y.add(root(x.sub(i)))],
        [0, x],
      )[1];
    const f = (xs) => lax.scan((sum, x) => [sum.add(countDown(x)), null], np.array(0), xs)[0];
    const text = await reason(f, [np.array([5, 4, 3, 1.5])]);
    expect(text).toMatch(/sqrt\(-0.5\), in iteration 2 of the loop at .*, in iteration 3 of the loop/);
  });

  test("follows an infinity into a later iteration", async () => {
    const step = (y, x) => {
      const scaled = y.mul(x);
      return [scaled.add(np.log(x.add(1))), null]; // log
    };
    const text = await reason((xs) => lax.scan(step, np.array(1), xs)[0], [np.array([1, -1, 0])]);
    expect(text).toContain("mul(-Infinity, 0), in iteration 2");
    expect(text).toContain(`The infinity came from log ${at("log")}, in log(0).`);
  });

  test("minds only the lanes that take a branch", async () => {
    expect(await run(vmap(rootUnlessLow), [np.array([-9, 4])])).toEqual([-18, 2]);
    expect(await run(vmap(grad(rootUnlessLow)), [np.array([-9, 4])])).toEqual([2, 0.25]);
    expect(await reason(vmap(rootUnlessLow), [np.array([-9, 4, -1])])).toContain("sqrt(-1) at index [2]");
  });

  test("leaves a mask of -Infinity alone, unless it hides a whole row", async () => {
    const masked = (x) => nn.softmax(np.where(x.greater(0), x, -Infinity)); // mask
    expect(await run(masked, [np.array([1, -1, 1])])).toEqual([0.5, 0, 0.5]);
    const text = await reason(masked, [np.array([-1, -1, -1])]);
    expect(text).toContain(`sub in softmax ${at("mask")} made a NaN: sub(-Infinity, -Infinity) at index [0].`);
    expect(text).toContain("The infinity came from the constant");
  });

  test("says that a NaN arrived in an argument, if it gets to a result", async () => {
    const x = np.array([1, Number.NaN]);
    expect(await reason((data) => data.exp(), [x])).toMatch(/A NaN arrived in the argument data of .*, at index \[1\]/);
    expect(await run((data) => np.where(np.isnan(data), 0, data.mul(2)), [x])).toEqual([2, 0]);
  });

  test("gives the range of the operands of a product", async () => {
    const text = await reason(np.matmul, [
      np.array([
        [1, 2],
        [Infinity, 3],
      ]),
      np.array([[0], [1]]),
    ]);
    expect(text).toContain("matmul(f32[2, 2] from 1 to Infinity, f32[2, 1] from 0 to 1) at index [1, 0].");
  });
});

describe("findNaN raises no false alarm", () => {
  const x = np.array([
    [-2, 0, 3],
    [0, 0, 0],
    [90, -90, 0.5],
  ]);
  const where = x.greater(0);
  const masked = (a) => np.where(np.eye(3).greater(0), -Infinity, a);
  const heads = (a) => a.reshape([3, 1, 3]);
  const key = random.key(0);
  const lanewise = (f) => (a) => vmap(f)(a.reshape([9]));
  const branch = (a) => lax.cond(a.greater(0), np.log, (low) => np.log(np.subtract(1, low)), a);
  const again = jit(vmap(branch));
  const cases = {
    ...Object.fromEntries(["gelu", "elu", "softplus", "layerNorm"].map((name) => [name, nn[name]])),
    "softmax with an empty row": (a) => nn.softmax(a, { where }),
    "logSoftmax with an empty row": (a) => np.where(where, nn.logSoftmax(a, { where }), 0),
    "masked logsumexp": (a) => special.logsumexp(masked(a), { axis: 1 }),
    "masked attention": (a) => nn.dotProductAttention(heads(a), heads(a), heads(a), { bias: masked(np.zeros([3, 3])) }),
    "logaddexp of two masks": (a) => np.logaddexp(masked(a), masked(a.neg())).max({ axis: 1 }),
    powers: (a) =>
      a
        .pow(2)
        .add(a.pow(3))
        .add(np.power(a, np.array(0, { dtype: "int32" }))),
    variance: (a) => np.var(a, { axis: 1 }),
    sampling: (a) => a.mul(random.normal(key, { shape: [3] })).add(random.categorical(key, masked(a))),
    clipping: (a) => optim.clipByGlobalNorm(1).update(a, [])[0],
    "idle lanes": lanewise(branch),
    "idle lanes of nested batches": vmap(vmap(branch)),
    "idle lanes that an outer batch shares": vmap((row) =>
      vmap((side, a) =>
        lax.cond(
          side.greater(0),
          () => a.abs().add(1).mul(side).log(),
          () => a,
        ),
      )(x.get(0), row),
    ),
    "idle lanes of two calls": (a) => again(a.get(0)).add(again(a.get(0).neg())),
    "idle lanes in a scan": (a) =>
      lax.scan((sum, row) => [sum.add(vmap(branch)(row.add(sum))), null], np.zeros([3]), a)[0],
    "a scan in idle lanes": lanewise((a) =>
      lax.cond(a.greater(0), (y) => lax.foriLoop(0, 2, (_, z) => z.sqrt(), y), np.negative, a),
    ),
    "idle lanes under checkpoint": checkpoint(lanewise(branch)),
  };
  test.each(Object.entries(cases))("for %s and its gradient", (_, f) => {
    // The square makes the gradient need all of the forward pass.
    const g = grad((a) => f(a).square().sum());
    const [checked, plain] = [debug, {}].map((options) =>
      jit(g, { target: "interpreter", debug: options })(x).toArray(),
    );
    expect(checked).toEqual(plain);
  });

  test("for lanes whose loop has ended", () => {
    const f = vmap((a) =>
      lax.whileLoop(
        (y) => y.greater(0),
        (y) => y.sqrt().sub(1),
        a,
      ),
    );
    expect(jit(f, { debug })(np.array([-3, 4])).toArray()).toEqual([-3, 0]);
  });
});

describe("a function that is jitted with findNaN", () => {
  const watched = jit(distance, { debug });

  test("has its gradient checked, eagerly and in an outer jit", () => {
    expect(errorOf(() => grad(watched)(point, point)).reason).toContain(FROM_ROOT);
    expect(errorOf(() => jit(grad(watched))(point, point)).reason).toContain(FROM_ROOT);
    expect(grad(watched)(point, np.array([1, 0])).toArray()).toEqual([0, 1]);
  });

  test("does not have its caller checked", () => {
    expect(jit((a) => watched(a, a.mul(2)).neg().sqrt())(point).item()).toBeNaN();
  });
});

test("findNaN names a custom gradient", () => {
  const f = customVjp(
    function clipped(x) {
      return x;
    },
    { fwd: (x) => [x, x], bwd: (x, g) => [g.mul(root(x))] },
  );
  const { reason } = errorOf(() => jit(grad(f), { debug, target: "interpreter" })(np.array(-1)));
  expect(reason).toContain(`The gradient of clipped ${at("plain")} made a NaN: sqrt(-1).`);
});

test("IR text keeps what each op is the gradient of, and an artefact reports it", async () => {
  const text = String(trace(grad(distance), [point, point]));
  expect(text).toMatch(/= div .* gradient_of\(sqrt\)\n/);
  expect(text).not.toMatch(/= sqrt .*gradient_of/);
  const graph = parseIR(text);
  expect(String(graph)).toBe(text);
  const model = await loadFiles(await compile(graph, undefined, { debug }));
  expect(() => model[graph.name](point.data(), point.data())).toThrow(FROM_ROOT);
});
