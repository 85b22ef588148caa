import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { create, toBinary } from "@bufbuild/protobuf";
import { grad, jit, np, spec, TracefuseError, vmap } from "tracefuse";
import { loadTensorFlow } from "tracefuse/node";
import { describe, expect, test } from "vitest";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { GraphDefSchema } from "../../formats/schemas/tensorflow/core/framework/graph_pb.ts";
import { evaluateArtefact } from "../support/artefacts.js";
import { callCli } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { temporaryFolder } from "../support/folders.js";
import { modes, targets } from "../support/targets.js";
import { CLOSE, expectTensor, tensorFrom } from "../support/tensors.js";

const FIXTURES = fileURLToPath(new URL("../fixtures/tf-models/", import.meta.url));
const REFERENCE = referencePath("tf-graphs");
const readJson = (...path) =>
  JSON.parse(readFileSync(join(...path), "utf8"), (_, value) => (value === "-0" ? -0 : value));
const mapValues = (record, f) => Object.fromEntries(Object.entries(record).map(([key, value]) => [key, f(value, key)]));
const specsOf = ({ inputs }) => [
  Object.fromEntries(inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)])),
];

describe.runIf(hasReference("tf-graphs"))("graphs written by TensorFlow", () => {
  const pathOf = (name) => join(REFERENCE, name, name === "saved-model" ? "" : "graph.pb");

  test.each(["mlp", "cnn", "attention", "saved-model"])("%s gives its outputs, with symbolic sizes", async (name) => {
    const { inputs, outputs } = readJson(REFERENCE, name, "case.json");
    const model = loadTensorFlow(pathOf(name));
    expect(model.outputs.map((output) => output.name).sort()).toEqual(Object.keys(outputs).sort());
    for (const f of [model.call, ...targets.map((target) => jit(model.call, { target, specs: specsOf(model) }))]) {
      const results = f(mapValues(inputs, tensorFrom));
      for (const [key, expected] of Object.entries(outputs)) await expectTensor(results[key], expected, CLOSE, key);
    }
  });

  test("the IR of mlp has its checks, under their nodes' names, until --remove-checks", async () => {
    const traced = await callCli(REFERENCE, "ir mlp/graph.pb");
    const stripped = await callCli(REFERENCE, "ir mlp/graph.pb --remove-checks");
    expect(traced.stdout).toMatch(/check_numerics.*CheckNumerics/);
    expect(traced.stdout).toMatch(/stop_gradient.*StopGradient/);
    expect(stripped.stdout).toMatch(/matmul/);
    expect(stripped.stdout).not.toMatch(/check_numerics|stop_gradient/);
  });

  test("the artefact of mlp gives TensorFlow's outputs at two batch sizes", async () => {
    const { inputs, outputs } = readJson(REFERENCE, "mlp", "case.json");
    const folder = temporaryFolder({ "mlp.pb": readFileSync(pathOf("mlp")) });
    expect((await callCli(folder, "compile mlp.pb --out out --inline")).status).toBe(0);
    const model = await evaluateArtefact(readFileSync(join(folder, "out/mlp.js"), "utf8")).load();
    for (const rows of [1, Object.values(inputs)[0].shape[0]]) {
      const first = ({ data, shape: [all, ...rest] }) => ({
        shape: [rows, ...rest],
        data: data.slice(0, (data.length / all) * rows),
      });
      const results = model.run(mapValues(inputs, (x) => Float32Array.from(first(x).data)));
      for (const [key, expected] of Object.entries(outputs))
        await expectTensor(tensorFrom(results[key]), first(expected), CLOSE);
    }
    expect(() => model.run({})).toThrow("run: inputs should be");
  });
});

describe("SavedModels", () => {
  const cases = Object.entries(readJson(FIXTURES, "expected.json"));

  test.each(cases.flatMap((entry) => modes.map((mode) => [entry[0], ...mode, entry[1]])))(
    "%s, %s",
    async (path, _, prepare, calls) => {
      const [folder, signature] = path.split("/");
      const model = loadTensorFlow(join(FIXTURES, folder), { signature });
      const f = prepare(model.call);
      for (const { inputs, outputs } of calls) {
        const results = f(
          Object.fromEntries(model.inputs.map(({ name, dtype }) => [name, np.array(inputs[name], { dtype })])),
        );
        for (const [key, data] of Object.entries(outputs))
          await expectTensor(results[key], { data: data.flat() }, CLOSE, key);
      }
    },
  );

  test("describes its outputs, keeps its assertions, and lists its signatures", () => {
    const path = join(FIXTURES, "control");
    expect(loadTensorFlow(path, { signature: "best", outputs: ["flat"] }).outputs).toEqual([
      { name: "flat", dtype: "float32", shape: ["3*batch"] },
    ]);
    expectFailure(
      () => loadTensorFlow(path, { signature: "steps" }).call({ x: [[1, 2, 3]], n: -1 }),
      "check-failed",
      "assert_non_negative",
    );
    expectFailure(() => loadTensorFlow(path), "invalid-option", "best, steps");
  });

  test("grad reaches the weights, and vmap applies", async () => {
    const { call, weights } = loadTensorFlow(join(FIXTURES, "session"));
    const x = np.array([[1, 2, 3]]);
    // y = (x + b) w, with b = [0, 1, 2].
    const gradients = grad((w) => call({ x }, w).y.sum())(weights);
    await expectTensor(gradients["w/part_0"], { data: [1, 1, 3, 3] });
    await expectTensor(gradients["w/part_1"], { data: [5, 5] });
    expect(vmap(call)({ x: np.stack([x, x]) }).y.shape).toEqual([2, 1, 2]);
  });

  test("call checks its arguments", () => {
    const { call } = loadTensorFlow(join(FIXTURES, "session"));
    expectFailure(() => call({}), "invalid-argument", 'needs the input "x"');
    expectFailure(() => call({ z: 1 }), "invalid-argument", 'no input "z". Its inputs are "x"');
    expectFailure(() => call({ x: np.ones([2, 4]) }), "shape-mismatch", "[batch, 3], but it has [2, 4]");
    expectFailure(() => call({ x: np.ones([2, 3], { dtype: "int32" }) }), "dtype-mismatch");
    expectFailure(() => call({ x: np.ones([2, 3]) }, { b: np.ones([2]) }), "shape-mismatch", 'weight "b"');
  });

  test("the command line takes a signature, outputs and sizes", async () => {
    const { stdout } = await callCli(FIXTURES, "ir control --function best --output flat --dim batch=2");
    expect(stdout).toMatch("func @run(%x: f32[2, 3]) -> f32[6]");
    expect((await callCli(FIXTURES, "ir control")).status).toBe(2);
  });

  test("a damaged one gives a model or a coded error", () => {
    const folder = temporaryFolder();
    cpSync(join(FIXTURES, "session"), folder, { recursive: true });
    const file = join(folder, "saved_model.pb");
    const bytes = readFileSync(file);
    for (let seed = 1; seed <= 100; seed++) {
      writeFileSync(
        file,
        Uint8Array.from(bytes).fill(
          (seed * 37) & 255,
          (seed * 7919) % bytes.length,
          ((seed * 7919) % bytes.length) + 1,
        ),
      );
      try {
        loadTensorFlow(folder).call({ x: [[1, 2, 3]] });
      } catch (error) {
        expect(error, `seed ${seed}`).toBeInstanceOf(TracefuseError);
      }
    }
    writeFileSync(file, bytes.subarray(0, 5000));
    expectFailure(() => loadTensorFlow(folder), "invalid-file", "saved_model.pb is cut off");
    writeFileSync(file, "version https://git-lfs.github.com/spec/v1\n");
    expectFailure(() => loadTensorFlow(folder), "invalid-file", "Git LFS");
    rmSync(file);
    expectFailure(() => loadTensorFlow(folder), "invalid-model", "no SavedModel");
    expectFailure(() => loadTensorFlow(file), "file-not-found");
  });
});

describe("GraphDefs", () => {
  const attribute = (kind, value) => ({ value: { case: kind, value } });
  const shapeOf = (sizes) => ({ dim: sizes.map((size) => ({ size: BigInt(size) })) });
  const node = (name, op, ...input) => ({ name, op, input });
  const constant = (name, sizes, fields) => ({
    ...node(name, "Const"),
    attr: { value: attribute("tensor", { dtype: 1, tensorShape: shapeOf(sizes), ...fields }) },
  });
  const x = {
    ...node("x", "Placeholder"),
    attr: { dtype: attribute("type", 1), shape: attribute("shape", shapeOf([-1])) },
  };
  const load = (nodes, options) => {
    const bytes = toBinary(GraphDefSchema, create(GraphDefSchema, { node: nodes }));
    return loadTensorFlow(join(temporaryFolder({ "g.pb": bytes }), "g.pb"), options);
  };

  test("all missing ops are listed, but only those that the outputs need", () => {
    const nodes = [x, node("a", "Neg", "x"), node("b", "Warp", "a"), node("c", "Blend", "b"), node("d", "Warp", "c")];
    expectFailure(() => load(nodes), "unsupported", '2 ops that are not supported: Blend (node "c"), Warp (node "b")');
    expect(
      load(nodes, { outputs: ["a:0"] })
        .call({ x: [2] })
        ["a:0"].toArray(),
    ).toEqual([-2]);
  });

  test("faults name the node", () => {
    expectFailure(
      () => load([node("a", "Neg", "b"), node("b", "Neg", "a"), node("c", "Neg", "b")]),
      "invalid-model",
      /cycle.*"b"/,
    );
    expectFailure(() => load([node("a", "Neg", "gone")]), "invalid-model", 'no node "gone", which the node "a" reads');
    expectFailure(() => load([node("v", "VariableV2"), node("a", "Neg", "v")]), "invalid-model", /"v".*Freeze/);
    const short = constant("k", [1000, 1000], { tensorContent: new Uint8Array(8) });
    expectFailure(() => load([short, node("a", "Neg", "k")]), "invalid-file", /g\.pb.*"k".*8 bytes/);
  });

  test("a constant repeats its last value", () => {
    const { call } = load([constant("k", [4], { floatVal: [1, 2] }), node("a", "Neg", "k")]);
    expect(call({}).a.toArray()).toEqual([-1, -2, -2, -2]);
  });

  test("a shape that depends on data works eagerly and compiled", () => {
    const sizes = { ...node("sizes", "Cast", "x"), attr: { DstT: attribute("type", 3) } };
    const model = load([x, sizes, node("shaped", "Reshape", "x", "sizes")]);
    expect(model.call({ x: [2, 1] }).shaped.shape).toEqual([2, 1]);
    const compiled = jit(model.call);
    for (const shape of [
      [2, 1],
      [1, 2],
    ])
      expect(compiled({ x: np.array(shape) }).shaped.shape).toEqual(shape);
  });

  test("a graph may be deeper than the stack", () => {
    const chain = Array.from({ length: 15_000 }, (_, i) => node(`n${i}`, "Identity", i ? `n${i - 1}` : "x"));
    expect(
      load([...chain.reverse(), x])
        .call({ x: [3] })
        .n14999.toArray(),
    ).toEqual([3]);
  });
});
