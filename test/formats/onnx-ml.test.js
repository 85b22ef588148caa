import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { compile, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { expectTensor } from "../support/tensors.js";

// The stored results are ONNX Runtime's: see fixtures/onnx-ml/generate.py.

const CASES = JSON.parse(gunzipSync(readFileSync(new URL("../fixtures/onnx-ml/cases.json.gz", import.meta.url))));
const TOLERANCE = { rtol: 1e-5, atol: 1e-5 };
const STRING = 8;

const tensorFrom = ({ dtype, shape, data }) => np.array(Array.from(data, Number), { dtype }).reshape(shape);

describe.each(CASES)("$name", ({ model: bytes, runs }) => {
  const load = () => loadOnnx(Buffer.from(bytes, "base64"));

  async function expectRuns(run) {
    for (const { x, outputs } of runs) {
      const results = await run(tensorFrom(x));
      expect(Object.keys(results).sort()).toEqual(Object.keys(outputs).sort());
      for (const [name, expected] of Object.entries(outputs)) {
        const result = results[name];
        const data = expected.data.map(Number);
        expect(result.dtype, name).toBe(expected.dtype);
        await expectTensor(result.astype("float64"), { shape: expected.shape, data }, TOLERANCE, name);
      }
    }
  }

  test("eagerly", () => expectRuns((X) => load().call({ X })));

  test("under jit", () => {
    const call = jit(load().call);
    return expectRuns((X) => call({ X }));
  });

  test("as one artefact for any number of rows", async () => {
    const { dtype, shape } = runs[0].x;
    const model = load();
    const predict = (X) => model.call({ X });
    const loaded = await loadFiles(await compile(predict, [spec(dtype, ["rows", shape[1]])]));
    await expectRuns(async (x) => {
      const results = await loaded.predict({ shape: x.shape, data: x.data() });
      return Object.fromEntries(Object.entries(results).map(([name, result]) => [name, tensorFrom(result)]));
    });
  });
});

const floats = (values) => ({ type: 6, floats: values });
const text = (value) => ({ type: 3, s: Buffer.from(value) });
const texts = (values) => ({ type: 8, strings: values.map((value) => Buffer.from(value)) });
const modelOf = (nodes, outputs, options) =>
  loadOnnx(modelBytes(graph([port("x", ["rows", 1])], nodes, outputs)), options);

test("a ZipMap is declared as its tensor of scores", () => {
  const { model } = CASES.find(({ name }) => name === "random forest, 4 classes");
  const { inputs, outputs } = loadOnnx(Buffer.from(model, "base64"));
  expect(outputs[1]).toEqual({ name: "output_probability", dtype: "float32", shape: [inputs[0].shape[0], 4] });
});

describe("a classifier with string labels", () => {
  const attributes = {
    classlabels_strings: texts(["no", "yes"]),
    coefficients: floats([-1, 1]),
    intercepts: floats([0, 1]),
  };
  const nodes = [node("ai.onnx.ml:LinearClassifier", "x", "label,scores", attributes)];
  const outputs = [port("label", ["rows"], STRING), port("scores", ["rows", 2])];

  test("is refused if its labels are asked for", () => {
    expectFailure(() => modelOf(nodes, outputs), "unsupported-dtype", /"label" has the type STRING.* outputs/);
    expectFailure(() => modelOf(nodes, "label").call({ x: [[2]] }), "unsupported", 'cannot give its output "label"');
  });

  test("gives its scores", () =>
    expectTensor(modelOf(nodes, outputs, { outputs: ["scores"] }).call({ x: [[2]] }).scores, { data: [-2, 3] }));
});

test("an unknown category fails a OneHotEncoder that may not give zeros", async () => {
  const model = modelOf([node("ai.onnx.ml:OneHotEncoder", "x", "y", { cats_int64s: [1, 2], zeros: 0 })], "y");
  await expectTensor(jit(model.call)({ x: np.array([[2]]) }).y, { data: [0, 1] });
  expectFailure(() => jit(model.call)({ x: np.array([[3]]) }), "check-failed", "none of its categories");
});

describe("a tree classifier", () => {
  const stump = {
    classlabels_int64s: [4, 9],
    nodes_treeids: [0, 0, 0],
    nodes_nodeids: [0, 1, 2],
    nodes_modes: texts(["BRANCH_LEQ", "LEAF", "LEAF"]),
    nodes_featureids: [0, 0, 0],
    nodes_values: floats([0, 0, 0]),
    nodes_truenodeids: [1, 0, 0],
    nodes_falsenodeids: [2, 0, 0],
    class_treeids: [0, 0],
    class_nodeids: [1, 2],
    class_ids: [0, 0],
    class_weights: floats([0.25, 1]),
  };
  const run = (changes) =>
    modelOf(
      [node("ai.onnx.ml:TreeEnsembleClassifier", "x", "label,scores", { ...stump, ...changes })],
      "label,scores",
    ).call({
      x: [[-1], [1]],
    });

  test("with a score for each of two classes gives the label of the greater", () =>
    expectTensor(run({ class_ids: [0, 1] }).label.astype("int32"), { data: [4, 9] }));

  test("adds the base value of a class that gets no vote", () =>
    expectTensor(run({ class_ids: [0, 1], base_values: floats([2, 4]) }).scores, { data: [2.25, 4, 2, 5] }));

  test.each([
    [{ nodes_truenodeids: [0, 0, 0] }, "invalid-model", "has a cycle"],
    [{ nodes_truenodeids: [5, 0, 0] }, "invalid-model", "tree 0 has no node 5"],
    [{ nodes_nodeids: [0, 1, 1] }, "invalid-model", "tree 0 has two nodes 1"],
    [{ nodes_featureids: [0, 0] }, "invalid-model", "differ in length"],
    [{ nodes_featureids: [1, 0, 0] }, "shape-mismatch", "more than the 1 features"],
    [{ class_ids: [0, 2] }, "invalid-model", "votes for target 2"],
    [{ class_ids: [1, 1] }, "unsupported", "only the second has weights"],
    [{ post_transform: text("SOFTMAX") }, "unsupported", "post_transform SOFTMAX"],
  ])("is refused with %j", (changes, code, message) => {
    expectFailure(() => run(changes), code, message);
  });
});
