import { compile, debug, GradientTape, grad, jit, jvp, lax, np, parseIR, spec, trace, vmap } from "tracefuse";
import { describe, expect, test, vi } from "vitest";
import { withWasm } from "../../compiler/codegen-wasm/module.ts";
import { passSettings } from "../../compiler/passes/pass.ts";
import { prepareForExport } from "../../compiler/passes/pipeline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { makeExecutable } from "../../library/execution/executable.ts";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";

// Sizes that depend on data: the op bind_size, and the stages that follow it.

const VECTOR = spec("float32", ["n"]);
const positives = (x) => x.get(x.greater(0));
const listOf = (x) => Array.from(x.data());
const ints = (values) => np.array(values, { dtype: "int32" });
const LISTS = [[1, -2, 3, 0, 3], [-1, -2], [], [4], Array.from({ length: 700 }, (_, i) => ((i * 37) % 11) - 4)];
const sum = (list) => list.reduce((a, b) => a + b, 0);
const above = (list, least) => list.filter((value) => value > least);

describe.each(["interpreter", "wasm"])("on the target %s", (target) => {
  const compiled = (f) => jit(f, { target, specs: [VECTOR] });

  test.each([
    ["a mask", positives, (x) => above(x, 0)],
    ["np.nonzero", (x) => np.nonzero(x)[0], (x) => x.flatMap((value, i) => (value ? i : []))],
    ["np.unique", (x) => np.unique(x), (x) => [...new Set(x)].sort((a, b) => a - b)],
    [
      "one stage after another",
      (x) => np.unique(positives(x.sub(1))),
      (x) => [...new Set(above(x, 1))].map((value) => value - 1).sort(),
    ],
    ["a masked update", (x) => x.at(x.less(0)).set(9), (x) => x.map((value) => (value < 0 ? 9 : value))],
    [
      "a product",
      (x) => np.matmul(np.outer(positives(x), np.ones([9])), np.ones([9, 8])).sum({ axis: 1 }),
      (x) => above(x, 0).map((value) => 72 * value),
    ],
    [
      "a loop over the result",
      (x) => lax.scan((total, y) => [total.add(y), total], np.zeros([]), positives(x))[1],
      (x) => above(x, 0).map((_, i, all) => sum(all.slice(0, i))),
    ],
    [
      "a stage in a loop",
      (x) => lax.map((least) => np.sort(x.get(x.greater(least))).sum(), np.array([5, -9, 2, 0])),
      (x) => [5, -9, 2, 0].map((least) => sum(above(x, least))),
    ],
    [
      "a stage in a branch",
      (x) =>
        lax
          .cond(
            x.sum().greater(0),
            () => positives(x).sum(),
            () => positives(x.neg()).sum(),
          )
          .reshape([1]),
      (x) => [sum(above(sum(x) > 0 ? x : x.map((value) => -value), 0))],
    ],
    [
      "a function that is called twice",
      (x) => {
        const inner = jit(positives);
        return np.concatenate([inner(x), inner(x.neg())]);
      },
      (x) => [
        ...above(x, 0),
        ...above(
          x.map((value) => -value),
          0,
        ),
      ],
    ],
    ["a gradient", grad((x) => positives(x).square().sum()), (x) => x.map((value) => (value > 0 ? 2 * value : 0))],
  ])("%s is compiled once for any data", (_, f, expected) => {
    const jitted = compiled(f);
    for (const list of LISTS) {
      const result = jitted(np.array(list));
      expect(listOf(result)).toEqual(expected(list));
      expect(result.shape).toEqual([expected(list).length]);
    }
  });

  test("a condition on a size is checked when the size is known", () => {
    const f = compiled((x) => positives(x).add(positives(x.neg())));
    expect(listOf(f(np.array([1, -2, 3, -4])))).toEqual([3, 7]);
    expectFailure(
      () => f(np.array([1, -2, 3])),
      "shape-mismatch",
      /#0 = 2, #1 = 1, where the length of get depends on data/,
    );
    expect(listOf(f(np.array([1, -1])))).toEqual([2]);
  });

  test("a branch that is not taken does not constrain a size", () => {
    const f = compiled((x) => {
      const kept = positives(x);
      return lax.cond(
        x.sum().greater(5),
        () => kept.reshape([2]).prod(),
        () => kept.sum(),
      );
    });
    expect(f(np.array([1, 1, 1])).item()).toBe(3);
    expect(f(np.array([3, -1, 4])).item()).toBe(12);
    expectFailure(() => f(np.array([3, 3, 3])), "shape-mismatch", "#0 = 3");
  });

  test("a loop checks that its state keeps its shape", () => {
    const f = compiled((x) => lax.foriLoop(0, 2, (_, state) => positives(state).sub(1), x));
    expect(listOf(f(np.array([3, 4])))).toEqual([1, 2]);
    expectFailure(() => f(np.array([1, 4])), "shape-mismatch", "#0 = 1");
  });

  test("a size cannot leave its loop", () => {
    const f = compiled((x) => lax.map((least) => x.get(x.greater(least)), np.array([0, 1])));
    expectFailure(() => f(np.array([1, 2])), "traced-value", "known only inside its loop or branch");
  });

  test("a size that is negative or too large is an error, and the next call works", () => {
    const text = `tracefuse-ir 1
func @fill(%n: i32[]) -> i32[$"#0", $"#0"] {
  %0 = bind_size %n {sizes = [$"#0"], what = "the side"} : i32[]
  %1 = iota {shape = [$"#0", $"#0"], axis = 1} : i32[$"#0", $"#0"]
  return %1
}`;
    const run = makeExecutable(parseIR(text), { target });
    expectFailure(() => run([ints(-3)]), "invalid-argument", "makes the side negative: it is -3");
    expectFailure(() => run([ints(2 ** 31 - 1)]), "limit-exceeded", "the side");
    const code = target === "wasm" ? "out-of-memory" : "limit-exceeded";
    for (const side of [2 ** 15, 2 ** 16, 2 ** 30]) expectFailure(() => run([ints(side)]), code);
    expect(listOf(run([ints(2)])[0])).toEqual([0, 1, 0, 1]);
  });

  test("a value of such a size is printed", () => {
    const log = vi.spyOn(console, "log").mockImplementation(() => {});
    compiled((x) => debug.print("kept", positives(x)))(np.array([1, -2, 3]));
    expect(log.mock.calls).toEqual([["kept: [1, 3]"]]);
    log.mockRestore();
  });
});

test("the plans of these tests are verified", () => {
  expect(passSettings.verify).toBe(true);
});

test("a jitted function with such a size can be transformed", () => {
  const loss = jit((x) => positives(x).square().sum());
  const x = np.array([1, -2, 3]);
  expect(listOf(grad(loss)(x))).toEqual([2, 0, 6]);
  expect(listOf(jit(grad(loss))(x))).toEqual([2, 0, 6]);
  expect(jvp(loss, [x], [np.ones([3])])[1].item()).toBe(8);
  const tape = new GradientTape();
  tape.watch(x);
  expect(listOf(tape.gradient(loss(x), x))).toEqual([2, 0, 6]);
});

test("a branch outside jit may have such a size inside it", () => {
  const pick = (x) =>
    lax.cond(
      x.sum().greater(0),
      () => positives(x).sum(),
      () => x.sum(),
    );
  expect(
    [
      [3, -1, 2],
      [1, -5, 1],
    ].map((list) => pick(np.array(list)).item()),
  ).toEqual([5, -3]);
});

test("the options that watch a function work across stages", () => {
  const logs = (x) => np.log(positives(x).sub(2)).sum();
  for (const options of [{ findNaN: true }, { checkOutputNumerics: true }]) {
    const f = jit(logs, { debug: options });
    expect(f(np.array([3, -1, 3])).item()).toBe(0);
    expectFailure(() => f(np.array([3, -1, 1])), "check-failed", "NaN");
  }
});

test("stages that do the same share their kernels, each with a work space of its own size", () => {
  const gram = (x) => {
    const table = np.outer(np.ones([40]), positives(x));
    return np.matmul(table, np.matmul(table.transpose(), table)).sum();
  };
  const both = (x) => np.stack([gram(x), gram(x.neg())]);
  const x = np.array(Array.from({ length: 300 }, (_, i) => (i < 3 ? 1 : -1)));
  expect(listOf(jit(both)(x))).toEqual([1600 * 3 ** 2, 1600 * 297 ** 2].map((total) => expect.closeTo(total, -3)));
  const functionsOf = (f) =>
    withWasm([programOf(trace(f, [VECTOR]), {})], (build) => new Set(build.functionNames.values()).size);
  expect(functionsOf(both)).toBeLessThan(1.7 * functionsOf(gram));
});

test("vmap takes a size that the examples share, and refuses one that differs", () => {
  const rows = np.array([
    [1, -2, 3],
    [4, 5, -6],
  ]);
  const pick = jit(vmap((row, mask) => row.get(mask), { inAxes: [0, null] }));
  expect(listOf(pick(rows, np.array([true, false, true])))).toEqual([1, 3, 4, -6]);
  expectFailure(() => jit(vmap(positives))(rows), "traced-value", "differ between the examples");
});

test("the IR text is the same for each trace, and parses", () => {
  const text = String(trace((x) => np.unique(positives(x)), [VECTOR]));
  expect(text).toContain("bind_size");
  expect(String(trace((x) => np.unique(positives(x)), [VECTOR])).replace(/loc\(.*/g, "")).toBe(
    text.replace(/loc\(.*/g, ""),
  );
  expect(String(parseIR(text))).toBe(text);
});

test("jit on WebGPU and the exporters refuse it when they compile", () => {
  const graph = trace(positives, [VECTOR]);
  expectFailure(() => programOf(graph, { target: "webgpu" }), "traced-value", /length of get.*not on WebGPU/);
  expectFailure(() => prepareForExport(graph, {}), "traced-value", "cannot be exported");
});

describe("an artefact", () => {
  test.each([1, 2])("gives results of any size, with %d threads", async (threads) => {
    const table = (x) => np.outer(positives(x), positives(x));
    const model = await loadFiles(await compile(table, [VECTOR], { threads }));
    for (const list of LISTS) {
      const kept = above(list, 0);
      const { shape, data } = model.table(Float32Array.from(list));
      expect(shape).toEqual([kept.length, kept.length]);
      expect(data).toEqual(Float32Array.from(kept.flatMap((a) => kept.map((b) => a * b))));
    }
    model.close();
  });

  test("cannot be prepared, or carry state", async () => {
    const total = (x) => x.add(positives(x).sum());
    const compiled = await compile(total, [VECTOR]);
    expect(compiled.files["total.d.ts"]).not.toContain("prepare(");
    const model = await loadFiles(compiled);
    expect(() => model.total.prepare({ n: 2 })).toThrow("depends on data");
    await expect(compile(total, [VECTOR], { carry: { output: "x" } })).rejects.toThrow("cannot carry state");
  });
});
