import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checkNumerics, debug, grad, jit, lax, np, spec, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { callCli, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { exported, runOnnx } from "../support/onnx-export.js";
import { INT64, modelBytes, node, graph as onnxGraph, port } from "../support/onnx-graphs.js";

const folderWith = useFolders();
const VECTOR = spec("float32", ["n"]);
const floats = (values) => ({ dtype: "float32", shape: [values.length], data: Float32Array.from(values) });
const call = async (bytes, ...inputs) => [...(await runOnnx(bytes, inputs.map(floats))).results[0][0].data];

const checked = (x) => checkNumerics(x, "bad value");
const positive = (x) => debug.assert(x.greater(0), "bad value");
const after = (_, result) => result;
const scanned = (x) => lax.scan((sum, item) => [sum.add(checked(item.sqrt())), item], np.zeros([]), x)[0];
const halved = (x) =>
  lax.whileLoop(
    (y) => after(positive(y), y.sum().greater(2)),
    (y) => y.sub(1),
    x,
  );
const branched = (x) =>
  lax.cond(
    x.sum().less(5),
    () => checked(x.sqrt()),
    () => x,
  );

describe("ONNX Runtime fails where the function does", () => {
  test.each([
    ["a NaN", (x) => checked(x.sqrt()), [4, 9], [2, 3], [4, -1]],
    ["an infinity", (x) => checked(np.divide(1, x)), [], [], [-0]],
    ["a gradient", grad((x) => checked(x).sqrt().sum()), [4], [0.25], [0]],
    ["an assertion that nothing reads", (x) => after(positive(x), x.neg()), [1], [-1], [1, 0]],
    ["a scan", scanned, [4, 9], [5], [4, -1, 9]],
    ["a scan of no trips, whose result nothing reads", (x) => after(scanned(x), x), [], [], [-1]],
    ["the condition of a loop", halved, [3, 3], [1, 1], [9, 1]],
    ["the branch that is taken", branched, [-1, 9], [-1, 9], [-1, 4]],
  ])("%s", async (_, f, good, wanted, bad) => {
    const bytes = exported(trace(f, [VECTOR]));
    expect(await call(bytes, good)).toEqual(wanted);
    await expect(call(bytes, bad)).rejects.toThrow(/check failed: .*bad value/);
  });

  test("sizes that must agree do not broadcast", async () => {
    for (const other of ["n", "m"]) {
      const bytes = exported(trace((x, y) => x.add(y), [VECTOR, spec("float32", [other])]));
      expect(await call(bytes, [1, 2], [3, 4])).toEqual([4, 6]);
      await expect(call(bytes, [1, 2], [3])).rejects.toThrow("check failed");
    }
  });

  test("the index check of an imported Gather", async () => {
    const lookup = modelBytes(
      onnxGraph([port("table", [3]), port("i", [1], INT64)], [node("Gather", "table,i", "y")], "y"),
    );
    const graph = trace(loadOnnx(lookup).call, [{ table: spec("float32", [3]), i: spec("int64", [1]) }]);
    const bytes = exported(graph);
    const at = async (index) => {
      const inputs = { table: floats([5, 6, 7]), i: { dtype: "int64", shape: [1], data: BigInt64Array.of(index) } };
      const { results } = await runOnnx(
        bytes,
        graph.parameters.map(({ type }) => (type.dtype === "int64" ? inputs.i : inputs.table)),
      );
      return results[0][0].data[0];
    };
    expect(await at(-1n)).toBe(7);
    await expect(at(3n)).rejects.toThrow("out of range");
  });
});

test("the file keeps its checks when it is imported again", () => {
  const f = jit(loadOnnx(exported(trace((x) => checked(x.sqrt()), [VECTOR]))).call);
  expect(f({ x: np.array([4, 9]) }).output.toArray()).toEqual([2, 3]);
  expectFailure(() => f({ x: np.array([4, -1]) }), "check-failed", "bad value");
});

describe("tracefuse export", () => {
  const irOf = (f) => String(trace(f, [spec("float32", [1])]));
  const files = { "f.ir": irOf(branched), "print.ir": irOf((x) => debug.print("x", x).neg()) };

  test("refuses a check for StableHLO, which cannot fail, unless it is told to remove them", async () => {
    const folder = folderWith(files);
    const { status, stderr } = await callCli(folder, "export f.ir --to stablehlo --out f.mlir");
    expect([status, existsSync(join(folder, "f.mlir"))]).toEqual([1, false]);
    expect(stderr).toMatch(/\[unsupported\].*--remove-checks/);
    expect((await callCli(folder, "export f.ir --to stablehlo --out f.mlir --remove-checks")).status).toBe(0);
  });

  test("removes the checks of an ONNX file only when told to", async () => {
    const folder = folderWith(files);
    const run = async (flags) => {
      await callCli(folder, `export f.ir --to onnx --out f.onnx ${flags}`);
      return call(readFileSync(join(folder, "f.onnx")), [-1]);
    };
    await expect(run("")).rejects.toThrow("bad value");
    expect(await run("--remove-checks")).toEqual([Number.NaN]);
  });

  test.each(["onnx", "stablehlo"])("leaves a print out of %s, and says so", async (format) => {
    const { status, stderr } = await callCli(folderWith(files), `export print.ir --to ${format} --out f`);
    expect([status, stderr]).toEqual([0, expect.stringMatching(/prints of .* are left out/)]);
  });
});
