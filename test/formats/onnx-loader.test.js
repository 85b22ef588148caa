import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { grad, jit, np, TracefuseError } from "tracefuse";
import { loadOnnxFile } from "tracefuse/node";
import { loadOnnx } from "tracefuse/onnx";
import { afterAll, expect, test, vi } from "vitest";
import { withProgress } from "../../cli/display/progress.ts";
import { temporaryFolder } from "../support/folders.js";
import {
  externalModel,
  FLOAT,
  FLOAT16,
  floats,
  graph,
  INT64,
  ints,
  modelBytes,
  node,
  port,
} from "../support/onnx-graphs.js";

const folder = mkdtempSync(join(tmpdir(), "tracefuse-onnx-"));
afterAll(() => rmSync(folder, { recursive: true }));

const load = (main, options) => loadOnnx(modelBytes(main, options));
const evaluate = (step, stored, options) =>
  load(graph([], [step], "y", stored), options)
    .call({})
    .y.toArray();
const X = port("x", ["batch", 2]);
const DENSE = graph(
  [X],
  [node("Constant", "", "b", { value: floats("", [1], [0]) }), node("MatMul", "x,w", "h"), node("Add", "h,b", "y")],
  [port("y", ["batch", 1])],
  [floats("w", [2, 1], [1, -1])],
);

test("Slice steps backwards, and to the largest int64", () => {
  const slice = (...bounds) =>
    evaluate(node("Slice", "x,p0,p1,,p2", "y"), [
      floats("x", [10], [...Array(10).keys()]),
      ...bounds.map((bound, i) => ints(`p${i}`, [1], [bound])),
    ]);
  expect(slice(9, 0, -3)).toEqual([9, 6, 3]);
  expect(slice(7, 2n ** 63n - 1n, 1)).toEqual([7, 8, 9]);
});

test("Softmax has the axis of the model's opset", () => {
  const first = (opset) =>
    evaluate(node("Softmax", "x", "y"), [floats("x", [1, 2, 2], [0, 0, 0, 0])], { opset })[0][0][0];
  expect([first(11), first(13)]).toEqual([0.25, 0.5]);
});

test("integer division truncates", () => {
  expect(evaluate(node("Div", "a,b", "y"), [ints("a", [2], [-7, 8]), ints("b", [2], [2, -3])]).map(Number)).toEqual([
    -3, -2,
  ]);
});

test("float16 weights may be bits in int32_data, and weights may be sparse", () => {
  const half = { name: "w", dims: [3n], dataType: FLOAT16, int32Data: [15360, 49152, 14336] };
  expect(evaluate(node("Identity", "w", "y"), [half])).toEqual([1, -2, 0.5]);
  for (const indices of [ints("", [1], [2]), ints("", [1, 2], [1, 0])]) {
    const sparseInitializer = [{ values: floats("w", [1], [7]), indices, dims: [2n, 2n] }];
    expect(
      load({ ...graph([], [], "w"), sparseInitializer })
        .weights.w.toArray()
        .flat(),
    ).toEqual([0, 0, 7, 0]);
  }
});

test("fine-tuning the weights makes the loss fall", () => {
  const model = load(DENSE);
  const x = np.array([
    [1, 0],
    [0, 1],
    [1, 1],
  ]);
  const target = np.array([[3], [4], [6]]);
  const loss = (weights) => np.square(model.call({ x }, weights).y.sub(target)).mean();
  const step = jit((weights) => {
    const { w, b } = grad(loss)(weights);
    return { w: weights.w.sub(w.mul(0.3)), b: weights.b.sub(b.mul(0.3)) };
  });
  let { weights } = model;
  expect(loss(weights).item()).toBeCloseTo(65 / 3);
  for (let i = 0; i < 200; i++) weights = step(weights);
  expect(loss(weights).item()).toBeLessThan(1e-3);
});

test("settings are no weights, and an initializer among the inputs is a default", () => {
  const stored = [floats("scales", [2], [1, 2]), floats("w", [1], [3])];
  const nodes = [node("Resize", "x,,scales", "h"), node("Mul", "h,w", "y")];
  const model = load(graph([port("x", [null, "?"]), port("w", [1])], nodes, "y", stored));
  expect(model.inputs).toEqual([{ name: "x", dtype: "float32", shape: ["x_0", "x_1"] }]);
  expect(Object.keys(model.weights)).toEqual(["w"]);
  expect(grad((weights) => model.call({ x: [[1, 2]] }, weights).y.sum())(model.weights).w.toArray()).toEqual([6]);
  expect(model.call({ x: [[1]], w: [5] }).y.toArray()).toEqual([[5, 5]]);
});

test("the option outputs picks inner tensors", () => {
  expect(loadOnnx(modelBytes(DENSE), { outputs: ["h"] }).outputs).toEqual([
    { name: "h", dtype: "float32", shape: ["batch", 1] },
  ]);
});

test("faults name the node, the tensor or the byte", () => {
  const of = (nodes, stored) => () => load(graph([X], nodes, "y", stored));
  expect(of([node("Foo", "x", "h"), node("my:Bar", "h", "y")])).toThrow(/2 ops.*Foo \(node "h"\), my.Bar \(node "y"\)/);
  expect(of([node("Neg", "y", "h"), node("Neg", "h", "y")])).toThrow(/cycle: the node "y"/);
  expect(of([node("Neg", "z", "y")])).toThrow(/node "y" \(Neg\) reads "z"/);
  expect(of([node("Add", "x,w", "y")], [floats("w", [2], [1])])).toThrow(/"w" is float32\[2\].*8 bytes, but has 4/);
  expect(() => loadOnnx(modelBytes(DENSE).subarray(0, 40))).toThrow(/cut off.*ends at byte 40/);
  expect(() => load(DENSE).call({ x: np.zeros([1, 3]) })).toThrow(/input "x" must have the shape/);
  expect(() => load(graph([port("x", [2], INT64)], [], "x"), { opset: 99 })).toThrow(/opset 99/);
});

test("a damaged file gives a value or a coded error", () => {
  const whole = modelBytes(DENSE);
  let seed = 1;
  const below = (n) => {
    seed = (seed * 48271) % 2147483647;
    return seed % n;
  };
  const outcomes = new Set();
  for (let i = 0; i < 600; i++) {
    const bytes = i < whole.length ? whole.slice(0, i) : whole.with(below(whole.length), below(256));
    try {
      loadOnnx(bytes).call({ x: [[1, 2]] });
      outcomes.add("value");
    } catch (error) {
      expect(error).toBeInstanceOf(TracefuseError);
      outcomes.add(error.code);
    }
  }
  expect([...outcomes]).toEqual(expect.arrayContaining(["value", "invalid-file", "invalid-model"]));
});

test("external data comes from the option, or from inside the model's folder", () => {
  const data = new Uint8Array(Float32Array.of(9, 1, 2).buffer);
  const storedIn = (location) => {
    const externalData = Object.entries({ location, offset: "4" }).map(([key, value]) => ({ key, value }));
    return modelBytes(graph([], [], "w", [{ name: "w", dims: [2n], dataType: FLOAT, dataLocation: 1, externalData }]));
  };
  expect(loadOnnx(storedIn("w.bin"), { externalData: { "w.bin": data } }).weights.w.toArray()).toEqual([1, 2]);
  expect(() => loadOnnx(storedIn("w.bin"))).toThrow(/externalData/);
  expect(() => loadOnnx(storedIn("w.bin"), { externalData: { "w.bin": data.subarray(0, 8) } })).toThrow(/"w".*byte 8/);

  mkdirSync(join(folder, "model"));
  for (const path of ["w.bin", "model/w.bin"]) writeFileSync(join(folder, path), data);
  symlinkSync(join(folder, "w.bin"), join(folder, "model/link.bin"));
  const fromFile = (location) => {
    writeFileSync(join(folder, "model/m.onnx"), storedIn(location));
    return loadOnnxFile(join(folder, "model/m.onnx")).weights.w.toArray();
  };
  expect(fromFile("w.bin")).toEqual([1, 2]);
  expect(() => fromFile("none.bin")).toThrow(/none.bin, which does not exist/);
  for (const location of ["../w.bin", "link.bin", join(folder, "w.bin")]) {
    expect(() => fromFile(location)).toThrow(/inside the model's folder/);
  }
});

test("external data may lie in the blobs of Hugging Face's cache, but no link may lead anywhere else", () => {
  const cache = temporaryFolder();
  const put = (path, write) => {
    mkdirSync(dirname(join(cache, path)), { recursive: true });
    write(join(cache, path));
    return path;
  };
  const store = (path, bytes) => put(path, (file) => writeFileSync(file, bytes));
  const link = (path, target) => put(path, (file) => symlinkSync(relative(dirname(file), join(cache, target)), file));
  const linked = (snapshot, modelBlob, dataBlob) => {
    link(`${snapshot}/w.bin`, store(dataBlob, Float32Array.of(7)));
    return join(cache, link(`${snapshot}/model.onnx`, store(modelBlob, externalModel("w.bin"))));
  };
  const repository = "models--owner--name";
  const files = [
    linked(`${repository}/snapshots/1/onnx`, `${repository}/blobs/model`, `${repository}/blobs/data`),
    linked(`${repository}/snapshots/2`, `${repository}/blobs/model`, "blobs/ab/data"),
    linked(`${repository}/snapshots/3`, "blobs/cd/model", `${repository}/blobs/data`),
    linked("links", "store/model", "store/data"),
  ];
  for (const file of files) expect(loadOnnxFile(file).weights.w.toArray()).toEqual([7]);
  const main = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
  const printed = execFileSync(process.execPath, [main, "run", files[0], "--input", "x=[2]", "--json"]);
  expect(JSON.parse(printed).y.data).toEqual([14]);
  for (const [i, unrelated] of ["token", `${repository}/refs/main`, "blobs-old/data"].entries()) {
    const file = linked(`${repository}/snapshots/bad-${i}`, `${repository}/blobs/model`, unrelated);
    expect(() => loadOnnxFile(file)).toThrow(/inside the model's folder/);
  }
});

test("the command line runs a model, and counts its own ops", () => {
  const file = join(folder, "dense.onnx");
  writeFileSync(file, modelBytes(DENSE));
  const main = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
  const json = (...args) => JSON.parse(execFileSync(process.execPath, [main, ...args, "--json"]));
  expect(json("inspect", file).functions[0].ops).toEqual({ Constant: 1, MatMul: 1, Add: 1 });
  expect(json("run", file, "--input", "x=[[5,2]]", "--target", "interpreter").y.data).toEqual([3]);
});

test("only a long compilation reports progress", () => {
  const written = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  let clock = 0;
  function* seconds(count) {
    for (let i = 0; i < count; i++, yield) clock += 1000;
  }
  for (const count of [2, 4]) withProgress("compiling", seconds(count), () => clock);
  const lines = written.mock.calls.flat();
  written.mockRestore();
  expect(lines).toEqual(["compiling: 3 steps done in 3 s\n"]);
});
