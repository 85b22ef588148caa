import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { runInNewContext } from "node:vm";
import { checkNumerics, compile, nn, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { buildArtefact } from "../../compiler/artefact/index.ts";
import { evaluateArtefact, loadFiles } from "../support/artefacts.js";
import { temporaryFolder } from "../support/folders.js";
import { targets } from "../support/targets.js";

const f32 = (...shape) => spec("float32", shape);
const floats = (...values) => Float32Array.from(values);

/** Each of its 48 outputs is the sum of the 32 inputs, times its position. */
const w = np.array(
  Float32Array.from({ length: 32 * 48 }, (_, i) => i % 48),
  { shape: [32, 48] },
);
const dense = (x) => nn.relu(x.matmul(w));
const denseOf = (...rows) =>
  Float32Array.from(rows.flatMap((value) => Array.from({ length: 48 }, (_, i) => 32 * value * i)));
const rowsOf = (...rows) => Float32Array.from(rows.flatMap((value) => new Array(32).fill(value)));
const compileDense = (options) => compile(dense, [f32("batch", 32)], options);

describe("an artefact", () => {
  test.each([
    [false, ["dense.d.ts", "dense.js", "dense.wasm", "dense.weights.bin"]],
    [true, ["dense.d.ts", "dense.js"]],
  ])("runs in a folder with nothing else (inline: %s)", async (inline, names) => {
    const { files } = await compileDense({ inline });
    expect(Object.keys(files).sort()).toEqual(names);
    const main = `import { load } from "./dense.js";
      const { shape, data } = (await load()).dense(new Float32Array(64).fill(1));
      console.log(shape.join(), String(data[95]));`;
    const cwd = temporaryFolder({ ...files, "main.mjs": main, "package.json": '{"type":"module"}' });
    expect(execFileSync(process.execPath, ["main.mjs"], { cwd, encoding: "utf8" })).toBe("2,48 1504\n");
  });

  test("serves any batch size", async () => {
    const model = await loadFiles(await compileDense());
    for (const batch of [3, 0, 1, 4, 5, 3001, 2]) {
      const rows = Array.from({ length: batch }, (_, i) => i % 7);
      expect(model.dense({ data: rowsOf(...rows), shape: [batch, 32] })).toEqual({
        dtype: "float32",
        shape: [batch, 48],
        data: denseOf(...rows),
      });
    }
  });

  test.each([false, true])(
    "starts where there is no fetch, URL, atob, TextDecoder or timer (inline: %s)",
    async (inline) => {
      const { files } = await compileDense({ inline });
      const { loadSync } = evaluateArtefact(files["dense.js"], (script) => runInNewContext(script));
      const model = loadSync(inline ? undefined : { wasm: files["dense.wasm"], weights: files["dense.weights.bin"] });
      expect([...model.dense(rowsOf(2)).data]).toEqual([...denseOf(2)]);
    },
  );

  test("takes a compiled module, and refuses files that are missing, damaged or from another build", async () => {
    const { files } = await compileDense();
    const other = (await compile((x) => x.matmul(w.add(1)), [f32(5, 32)])).files;
    const { load, loadSync } = evaluateArtefact(files["dense.js"]);
    const good = { wasm: new WebAssembly.Module(files["dense.wasm"]), weights: files["dense.weights.bin"] };
    expect(loadSync(good).dense(rowsOf(1)).data).toEqual(denseOf(1));
    expect(() => loadSync({ wasm: good.wasm })).toThrow("bytes of dense.weights.bin");
    expect(() => loadSync({ ...good, weights: good.weights.subarray(0, 99) })).toThrow("cut off");
    expect(() => loadSync({ ...good, weights: other["main.weights.bin"] })).toThrow("another build");
    expect(() => loadSync({ ...good, wasm: other["main.wasm"] })).toThrow("another build");
    expect(() => loadSync({ ...good, wasm: new Uint8Array(9) })).toThrow("Cannot compile dense.wasm");
    await expect(load({ ...good, wasm: new URL("../missing.wasm", import.meta.url) })).rejects.toMatchObject({
      code: "load-failed",
    });
  });

  test("names the argument, what was expected and what came", async () => {
    const join = ({ a, b }, n) => a.add(b).get(n);
    const model = await loadFiles(await compile(join, [{ a: f32("n", 2), b: f32("m", 2) }, 0]));
    const a = floats(1, 2, 3, 4);
    expect(model.join({ a, b: a }, 1).data).toEqual(floats(6, 8));
    expect(() => model.join({ a, b: new Float64Array(4) }, 0)).toThrow(/arg0\.b should be float32.*got a Float64Array/);
    expect(() => model.join({ a, b: { data: a, shape: [1, 4] } }, 0)).toThrow(
      /arg0\.b should be float32\[m, 2\].*\[1, 4\]/,
    );
    expect(() => model.join({ a, b: floats(1, 2, 3) }, 0)).toThrow(/arg0\.b.*3 values/);
    expect(() => model.join({ a }, 0)).toThrow("{a,b}");
    expect(() => model.join({ a, b: floats(1, 2) }, 0)).toThrow("needs n == m, but got n = 2, m = 1");
    expect(() => model.join({ a, b: a }, 0.5)).toThrow("n is used as int32, which cannot hold 0.5");
  });

  test("keeps one copy of a weight that two functions use in different ways", () => {
    const row = (x) => w.matmul(x);
    const files = buildArtefact("two", [{ graph: trace(dense, [f32("n", 32)]) }, { graph: trace(row, [f32(48)]) }], {});
    expect(files["two.weights.bin"].length).toBe(8 + 64 + 4 * 32 * 48);
  });

  test("keeps the user's text as text", async () => {
    const message = '</script> "*/ \\ \n `';
    const f = (x) => Object.fromEntries([["__proto__", checkNumerics(x, message)]]);
    const artefact = await compile(f, [f32(1)]);
    expect(artefact.files["f.js"]).not.toContain("</script>");
    const model = await loadFiles(artefact);
    expect(Object.keys(model.f(floats(1)))).toEqual(["__proto__"]);
    expect(() => model.f(floats(Number.NaN))).toThrow(`${message} : Tensor had NaN values\n  at artefact.test.js:`);
  });

  test("has declarations that type-check its use, and reject a wrong one", async () => {
    const graph = trace(dense, [f32("batch", 32)]);
    const use = `import { load } from "./dense.js";
      const model = await load();
      const columns: 48 = model.dense(new Float32Array(32)).shape[1];
      model.dense.prepare({ batch: columns }).inputs.x.fill(0);
      // @ts-expect-error
      model.dense(new Int32Array(32));`;
    const files = buildArtefact("dense", [{ graph, doc: "Ends early */ or not." }], {});
    const cwd = temporaryFolder({ ...files, "use.mts": use, "package.json": '{"type":"module"}' });
    const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");
    const flags = ["--noEmit", "--strict", "--module", "nodenext", "--lib", "es2022", "use.mts"];
    expect(execFileSync(process.execPath, [tsc, ...flags], { cwd, encoding: "utf8" })).toBe("");
  });
});

describe("a prepared call", () => {
  test("has views that stay valid, and state of its own", async () => {
    const model = await loadFiles(await compileDense());
    const calls = Array.from({ length: 300 }, (_, i) => {
      const call = model.dense.prepare({ batch: 1 });
      call.inputs.x.fill(i);
      return call;
    });
    model.dense(new Float32Array(32 * 100_000));
    model.dense.prepare({ batch: 50_000 }).run();
    for (const call of calls) call.run();
    expect(calls.map((call) => call.outputs.output)).toEqual(calls.map((_, i) => denseOf(i)));
  });

  test("takes numbers, and checks its sizes", async () => {
    const scale = (x, by) => ({ scaled: x.mul(by) });
    const model = await loadFiles(await compile(scale, [f32("n"), 0]));
    const { inputs, outputs, run } = model.scale.prepare({ n: 2 });
    inputs.x.set([1, 2]);
    inputs.by[0] = 1.5;
    run();
    expect(outputs.scaled).toEqual(floats(1.5, 3));
    expect(() => model.scale.prepare({ batch: 2 })).toThrow("{n}");
  });
});

describe.each(targets.filter((target) => target !== "interpreter"))("on %s, 16-bit inputs are rounded", (target) => {
  const half = spec("float16", [2]);
  const brain = spec("bfloat16", [2]);

  test("before any op sees them, and where none does", async () => {
    const f = (x, y) => [
      x.sub(2048),
      x.equal(0.1),
      y.astype("float32"),
      x,
      x.matmul(np.array([1, 0], { dtype: "float16" })),
    ];
    const model = await loadFiles(await compile(f, [half, brain], { target }));
    const results = await model.f(floats(2049, 0.1), floats(257, 259));
    const expected = [[0, -2048], [0, 1], [256, 260], [2048, 0.0999755859375], [2048]];
    expect(results.map(({ data }) => [...data])).toEqual(expected);
  });
});

test("a prepared call rounds its 16-bit inputs and state", async () => {
  const step = (state, x) => ({ state: state.at(0).set(x.get(0)), seen: state.astype("float32") });
  const specs = [spec("float16", [2]), spec("float16", [1])];
  const call = (await loadFiles(await compile(step, specs, { carry: { state: "state" } }))).step.prepare();
  call.inputs.state.set([0, 2049]);
  call.inputs.x.set([4099]);
  call.run();
  expect([...call.outputs.seen]).toEqual([0, 2048]);
  call.run();
  expect([...call.outputs.seen]).toEqual([4100, 2048]);
});
