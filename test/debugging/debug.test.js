import {
  checkNumerics,
  checkpoint,
  compile,
  customJvp,
  debug,
  GradientTape,
  grad,
  jit,
  jvp,
  lax,
  namedScope,
  np,
  parseIR,
  spec,
  trace,
  vmap,
} from "tracefuse";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { apply } from "../../library/core/dispatch.ts";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { hasGpu } from "../support/gpu.js";
import { modes, targets } from "../support/targets.js";

let lines;
beforeEach(() => {
  lines = [];
  vi.spyOn(console, "log").mockImplementation((line) => lines.push(line));
  vi.spyOn(console, "warn").mockImplementation((line) => lines.push(line));
});
afterEach(() => vi.restoreAllMocks());

/** What a call prints, and then its failure or its values. */
async function outcome(f, ...args) {
  lines.length = 0;
  try {
    const values = Array.from(await f(...args).read());
    return [...lines, values];
  } catch (error) {
    if (error.code !== "check-failed") throw error;
    expect(error.position.file).toMatch(/debug\.test\.js$/);
    return [...lines, error.reason];
  }
}

const count = (length) => np.arange(length).astype("float32");

describe.each(modes)("%s", (_, prepare) => {
  test("prints come in order, are not merged, and show every dtype, trees and summaries", async () => {
    const f = prepare((x) => {
      debug.print("x", debug.print("x", x));
      debug.print("t", { n: x.astype("int8").neg(), b: [x.greater(1)], u: np.array(4e9, { dtype: "uint32" }) });
      debug.print("long", count(200).reshape([2, 100]).add(x.get(0)));
      debug.print("none", np.zeros([0]));
      return x.mul(2);
    });
    expect(await outcome(f, np.array([1, 2.1]))).toEqual([
      "x: [1, 2.1]",
      "x: [1, 2.1]",
      "t.b.0: [false, true]",
      "t.n: [-1, -2]",
      "t.u: 4000000000",
      "long: [[1, 2, 3, ..., 98, 99, 100], [101, 102, 103, ..., 198, 199, 200]]",
      "none: []",
      [2, Math.fround(4.2)],
    ]);
  });

  test("the first failure is thrown, after what was printed before it, and the next call works", async () => {
    const f = prepare((x) => {
      debug.print("before", x);
      debug.assert(x.greater(0), "x {0} must be positive");
      checkNumerics(x, "x");
      debug.assert(x.less(5), "small");
      return debug.print("after", x).add(1);
    });
    expect(await outcome(f, np.array([9, -1]))).toEqual(["before: [9, -1]", "x {0} must be positive"]);
    expect(await outcome(f, np.array([9, Infinity]))).toEqual(["before: [9, Infinity]", "x : Tensor had Inf values"]);
    expect(await outcome(f, np.array([1, 2]))).toEqual(["before: [1, 2]", "after: [1, 2]", [2, 3]]);
  });

  test.each([1, 40])("loops and branches over %i elements print and fail on their trip", async (size) => {
    const f = prepare((x, xs) => {
      const step = (state, item) => {
        lax.cond(
          item.greater(1),
          () => debug.print("big", item),
          () => item,
        );
        debug.assert(state.less(6), "too much");
        return [state.add(item), debug.print("sum", state.max())];
      };
      return lax.scan(step, x, xs)[1];
    });
    const x = np.zeros([size]);
    expect(await outcome(f, x, np.array([1, 2, 1]))).toEqual(["sum: 0", "big: 2", "sum: 1", "sum: 3", [0, 1, 3]]);
    expect(await outcome(f, x, np.array([7, 2, 3]))).toEqual(["big: 7", "sum: 0", "big: 2", "too much"]);
    const endless = prepare((x) =>
      lax.whileLoop(
        (s) => s.min().greater(-1),
        (s) => {
          debug.assert(s.less(2), "stop");
          return debug.print("s", s.max()).add(s).mul(0.5).add(1);
        },
        x,
      ),
    );
    expect(await outcome(endless, x)).toEqual(["s: 0", "s: 1", "stop"]);
  });

  test("under vmap, lanes that do not reach a print or an assertion are silent", async () => {
    const root = (x) => {
      debug.assert(x.greater(0), "positive");
      debug.print("reached", 1);
      return debug.print("root", x.sqrt());
    };
    const branching = prepare(vmap((x) => lax.cond(x.greater(0), root, (x) => x, x)));
    expect(await outcome(branching, np.array([4, -1, 9]))).toEqual([
      "reached: 1",
      "reached: 1",
      "root: 2",
      "root: 3",
      [2, -1, 3],
    ]);
    const halve = (x) =>
      lax.whileLoop(
        (s) => debug.print("test", s).greater(1),
        (s) => debug.print("body", s).div(2),
        x,
      );
    expect(await outcome(prepare(vmap(vmap(halve))), np.array([[1], [4]]))).toEqual([
      "test: 1",
      "test: 4",
      "body: 4",
      "test: 2",
      "body: 2",
      "test: 1",
      [1, 1],
    ]);
    expect(await outcome(prepare(vmap(root)), np.array([4, -1]))).toEqual(["positive"]);
  });

  test("an idle lane is silent in nested regions too", async () => {
    const double = customJvp(
      (x) => debug.print("custom", x).mul(2),
      ([x], [t]) => [double(x), t.mul(2)],
    );
    const nested = checkpoint((x) => lax.foriLoop(0, 1, (_, s) => double(debug.printGradient("d", s)), x));
    const f = (x) => vmap((x) => lax.cond(x.greater(0), nested, (x) => x, x))(x).sum();
    expect(await outcome(prepare(grad(f)), np.array([-1, 3]))).toEqual(["custom: 3", "d: 2", [1, 2]]);
  });

  test("checkNumerics tells NaN from Inf, and checks the cotangent in a loop", async () => {
    const f = prepare((x) => checkNumerics(x, "b"));
    expect(await outcome(f, np.array([Number.NaN, -Infinity]))).toEqual(["b : Tensor had Inf and NaN values"]);
    const root = (x) => lax.foriLoop(0, 1, (_, s) => checkNumerics(s, "b"), x).sqrt();
    expect(await outcome(prepare(grad(root)), np.array(0))).toEqual([
      "Not a number (NaN) or infinity (Inf) values detected in gradient. b : Tensor had Inf values",
    ]);
  });

  test("a gradient prints each value once, and printGradient the cotangents, last first", async () => {
    const layer = (x) => {
      const y = debug.print("y", debug.printGradient("dx", x).square());
      debug.print("constant", 7);
      return y;
    };
    const wanted = ["y: 9", "constant: 7", "y: 81", "constant: 7", "dx: 18", "dx: 108", [108]];
    const scanned = (x) => lax.scan((s) => [layer(s), null], x, np.zeros([2]))[0];
    for (const f of [(x) => layer(layer(x)), (x) => checkpoint(layer)(checkpoint(layer)(x)), scanned]) {
      expect(await outcome(prepare(grad(f)), np.array(3))).toEqual(wanted);
    }
    const forward = prepare((x) => jvp(layer, [x], [x])[1]);
    expect(await outcome(forward, np.array(3))).toEqual(["y: 9", "constant: 7", [18]]);
  });
});

describe.each(targets)("on %s", (target) => {
  test("removeChecks drops assertions and prints", async () => {
    const f = (x) => {
      debug.assert(false, "never");
      return debug.print("x", debug.printGradient("dx", x)).square();
    };
    const options = { target, removeChecks: true };
    expect(await outcome(jit(grad(f), options), np.array(3))).toEqual([[6]]);
    expect(await outcome(grad(jit(f, options)), np.array(3))).toEqual([[6]]);
  });

  test("one compilation prints any size", async () => {
    const f = jit((x) => debug.print("x", x).sum(), { target, specs: [spec("float32", ["n"])] });
    expect(await outcome(f, count(0))).toEqual(["x: []", [0]]);
    expect(await outcome(f, count(8))).toEqual(["x: [0, 1, 2, 3, 4, 5, 6, 7]", [28]]);
    expect(await outcome(f, count(100))).toEqual(["x: [0, 1, 2, ..., 97, 98, 99]", [4950]]);
  });

  test("an assert op reports its values at the first failure, in a loop and in a batch", async () => {
    const check = (x) => apply("assert", [x.less(2), x.less(2), x], { message: "{1} is {0}" });
    const looped = (xs) => lax.scan((s, x) => [s, check(x)], 0, xs)[1];
    for (const f of [looped, vmap(check)]) {
      const run = async () => jit(f, { target })(np.array([1, 5, 3])).read();
      await expect(run()).rejects.toMatchObject({ reason: "5 is false" });
    }
  });
});

describe.each(targets.filter((target) => target !== "interpreter"))("compiled for %s", (target) => {
  test("the log says how many entries did not fit", async () => {
    const f = jit((x) => lax.foriLoop(0, 20_000, (_, s) => debug.print("s", s).add(1), x), { target });
    const result = await outcome(f, np.array(0));
    expect(result.slice(16_383)).toEqual([
      "s: 16383",
      "tracefuse: 3616 more entries did not fit in the log.",
      [20_000],
    ]);
  });

  const HOSTILE = "\"quoted\" 'too' `ticks` \\ \n */ </script><b> \u2028 $& %s";

  test("hostile text stays text in IR and in an artefact, whose prepared calls print and fail too", async () => {
    const f = (x) =>
      namedScope(HOSTILE, () => {
        debug.assert(debug.print(HOSTILE, x).greater(0), HOSTILE);
        return checkNumerics(x.add(1), HOSTILE);
      });
    const text = String(trace(f, [spec("float32", ["n"])]));
    expect(String(parseIR(text))).toBe(text);
    for (const stage of ["kernels", "wat", "wgsl"]) {
      const code = stageText(parseIR(text), stage, { target });
      expect(code).not.toMatch(/^ \*\/ </m);
      if (stage !== "kernels") expect(code).not.toContain("\u2028");
    }
    const artefact = await compile(parseIR(text), undefined, { target, inline: true });
    for (const content of Object.values(artefact.files)) expect(content).not.toMatch(/<\/script|\u2028/);
    const { f: method } = await loadFiles(artefact, target === "webgpu" ? { device: globalThis.testDevice } : {});
    expect(Array.from((await method(Float32Array.of(1, 2))).data)).toEqual([2, 3]);
    const { inputs, run } = method.prepare({ n: 1 });
    await expect((async () => run())()).rejects.toMatchObject({ code: "check-failed", reason: HOSTILE });
    Object.values(inputs)[0][0] = 5;
    await run();
    expect(lines).toEqual([`${HOSTILE}: [1, 2]`, `${HOSTILE}: [0]`, `${HOSTILE}: [5]`]);
  });
});

test("a loop that is stopped by its timeout has printed what it logged", () => {
  const step = (i) =>
    lax.cond(
      i.less(2),
      () => debug.print("i", i).add(1),
      () => i,
    );
  const f = jit((x) => lax.whileLoop((i) => i.less(5), step, x), { timeout: 1 });
  expectFailure(() => f(np.array(0)), "timeout");
  expect(lines).toEqual(["i: 0", "i: 1"]);
});

test("an eager gradient that branches on a value prints once", () => {
  const f = (x) => (debug.print("x", x).greater(0).item() ? x.square() : x);
  expect(grad(f)(np.array(3)).item()).toBe(6);
  expect(lines).toEqual(["x: 3"]);
});

test.skipIf(!hasGpu)("eager prints and assertions reach a tensor on the GPU", async () => {
  const x = debug.print("x", count(70_000).to("webgpu"));
  await expect(debug.assert(x.less(69_999), "last").read()).rejects.toMatchObject({ reason: "last" });
  expect(lines).toEqual(["x: [0, 1, 2, ..., 69997, 69998, 69999]"]);
});

test("a gradient tape prints gradients", () => {
  const x = np.array(3);
  const tape = new GradientTape();
  tape.watch(x);
  const y = tape.record(() => debug.print("y", debug.printGradient("dx", x).square()));
  expect(tape.gradient(y, x).item()).toBe(6);
  expect(lines).toEqual(["y: 9", "dx: 6"]);
});

test("bad arguments are named", () => {
  expectFailure(() => debug.print(np.array(1)), "invalid-argument", "the label");
  expectFailure(() => debug.print("x"), "invalid-argument", "needs a tensor");
  expectFailure(() => debug.assert(true), "invalid-argument", "the message");
  expectFailure(() => debug.assert(np.array(1), "m"), "dtype-mismatch", "Compare first");
});
