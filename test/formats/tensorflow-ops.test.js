import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { checkGrads, jit, np, spec, tf, vmap } from "tracefuse";
import { loadTensorFlow } from "tracefuse/node";
import { afterAll, expect, test } from "vitest";
import { GraphDefSchema } from "../../formats/schemas/tensorflow/core/framework/graph_pb.ts";
import { DataType } from "../../formats/schemas/tensorflow/core/framework/types_pb.ts";
import { OPS } from "../../formats/tensorflow/ops/index.ts";
import { CLOSE, expectTensor, tensorFrom } from "../support/tensors.js";

// TensorFlow wrote these graphs, and what they give: see fixtures/tf-ops/generate.py.

const folder = mkdtempSync(join(tmpdir(), "tf-ops-"));
cpSync(new URL("../fixtures/tf-ops", import.meta.url), folder, { recursive: true });
afterAll(() => rmSync(folder, { recursive: true }));
for (const file of readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".gz"))) {
  writeFileSync(join(folder, file.slice(0, -3)), gunzipSync(readFileSync(join(folder, file))));
}

function open(name) {
  const { inputs, outputs } = JSON.parse(readFileSync(join(folder, name, "case.json"), "utf8"));
  const frozen = readdirSync(join(folder, name)).includes("graph.pb");
  return { model: loadTensorFlow(join(folder, name, frozen ? "graph.pb" : "")), x: tensorFrom(inputs.x), outputs };
}

async function expectOutputs(results, outputs) {
  for (const [output, expected] of Object.entries(outputs)) {
    const data = expected.data.map(expected.dtype === "int64" ? BigInt : Number);
    await expectTensor(results[output], { ...expected, data }, CLOSE, output);
  }
}

const CASES = readdirSync(folder).filter((name) => !name.endsWith(".py"));

test.each(CASES)("%s gives TensorFlow's outputs, jitted with symbolic sizes", async (name) => {
  const { model, x, outputs } = open(name);
  const [{ dtype, shape }] = model.inputs;
  // The graphs of single ops would be hundreds of kernels.
  const target = name.startsWith("keras") ? "wasm" : "interpreter";
  await expectOutputs(jit((x) => model.call({ x }), { specs: [spec(dtype, shape)], target })(x), outputs);
});

test.each(["arrays", "keras-simple-rnn"])("%s gives them eagerly too", async (name) => {
  const { model, x, outputs } = open(name);
  await expectOutputs(model.call({ x }), outputs);
});

test("a convolutional model can be mapped", async () => {
  const { model, x, outputs } = open("keras-1d-3d");
  const each = jit(
    vmap((row) => model.call({ x: row.get(null) }).Identity.get(0)),
    { target: "interpreter" },
  );
  await expectTensor(each(x), outputs.Identity, CLOSE);
});

test.each(["keras-attention", "keras-simple-rnn"])("%s can be differentiated in its weights", (name) => {
  const { model, x } = open(name);
  const loss = jit((weights) => np.sum(model.call({ x }, weights).Identity), { target: "interpreter" });
  checkGrads(loss, [model.weights], { order: 1, modes: ["rev"] });
});

test.each([2, 3])("the transposed convolution of an empty axis in strides of %i is zeros", (stride) => {
  const placeholder = (name, type) => ({
    name,
    op: "Placeholder",
    attr: { dtype: { value: { case: "type", value: type } } },
  });
  const attr = {
    padding: { value: { case: "s", value: Buffer.from("VALID") } },
    strides: { value: { case: "list", value: { i: [1, stride, 1, 1].map(BigInt) } } },
  };
  const node = [
    placeholder("sizes", DataType.DT_INT32),
    placeholder("filter", DataType.DT_FLOAT),
    placeholder("y", DataType.DT_FLOAT),
    { name: "x", op: "Conv2DBackpropInput", input: ["sizes", "filter", "y"], attr },
  ];
  const file = join(folder, `empty-${stride}.pb`);
  writeFileSync(file, toBinary(GraphDefSchema, create(GraphDefSchema, { node })));
  // No window of 3 rows fits into 2, so no output depends on the input.
  const { x } = loadTensorFlow(file).call({
    sizes: [1, 2, 1, 1],
    filter: np.ones([3, 1, 1, 1]),
    y: np.ones([1, 0, 1, 1]),
  });
  expect(x.toArray()).toEqual([[[[0]], [[0]]]]);
});

test("every op of the tf namespace can be imported", () => {
  expect(Object.keys(tf).filter((op) => !OPS.has(op))).toEqual([]);
});

test("the manual lists the ops that there are", () => {
  const page = readFileSync(new URL("../../docs/reference/tensorflow.md", import.meta.url), "utf8");
  const listed = page.split("## Supported ops")[1].trim().split("\n\n")[1].match(/\w+/g);
  expect(listed).toEqual([...OPS.keys()].sort());
});
