import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { grad, jit, np, spec, trace, vmap } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { compare, tensorOf } from "../../conformance/tensors.js";
import { ModelProtoSchema } from "../../formats/schemas/onnx/onnx_pb.ts";
import { expectFailure } from "../support/errors.js";
import { CLOSE } from "../support/tensors.js";

const cases = JSON.parse(gunzipSync(readFileSync(new URL("../fixtures/onnx-tensors/cases.json.gz", import.meta.url))));
const specs = [{ x: spec("float32", ["n", "m"]), i: spec("int64", ["n", "m"]) }];
const modelOf = (wanted) => loadOnnx(Buffer.from(cases.find(({ name }) => name === wanted).model, "base64"));

test.each(cases)("as in onnxruntime, eagerly and from one compilation: $name", async ({ name, runs }) => {
  const { call } = modelOf(name);
  const compiled = jit((inputs) => call(inputs), { specs });
  for (const [{ x, i }, expected] of runs) {
    for (const f of [call, compiled]) {
      const outputs = f({ x: tensorOf(x), i: tensorOf(i) });
      for (const [key, want] of Object.entries(expected))
        await compare(outputs[key], want, CLOSE, `${key} at ${x.shape}`);
    }
  }
});

const TYPES = { float32: 1, int64: 7, bool: 9 };
const int64 = (values) => np.array(values, { dtype: "int64" });
const port = (name, dtype) => ({ name, type: { value: { case: "tensorType", value: { elemType: TYPES[dtype] } } } });

/** Runs one node, whose attributes are integers. Its result has the dtype of its first operand. */
function run(opType, opset, operands, attributes = {}) {
  const input = operands.map((x, i) => port(`x${i}`, x.dtype));
  const attribute = Object.entries(attributes).map(([name, i]) => ({ name, type: 2, i: BigInt(i) }));
  const node = [{ name: "only", opType, attribute, input: input.map(({ name }) => name), output: ["y"] }];
  const graph = { node, input, output: [port("y", operands[0].dtype)] };
  const proto = create(ModelProtoSchema, { irVersion: 8n, opsetImport: [{ version: BigInt(opset) }], graph });
  return loadOnnx(toBinary(ModelProtoSchema, proto)).call(Object.fromEntries(operands.map((x, i) => [`x${i}`, x]))).y;
}

const valuesOf = (x) => Array.from(x.data(), Number);
const digits = np.arange(10, { dtype: "float32" });

describe.each([
  ["eagerly", (f) => f],
  ["compiled", jit],
])("%s", (_, prepare) => {
  const on = (x, op, opset, rest = [], attributes) =>
    valuesOf(prepare((x) => run(op, opset, [x, ...rest], attributes))(x));

  test("Slice steps backwards, and keeps the last element before the largest int64", () => {
    expect(on(digits, "Slice", 13, [[9], [0], [0], [-3]].map(int64))).toEqual([9, 6, 3]);
    expect(on(digits, "Slice", 13, [[7n], [2n ** 63n - 1n]].map(int64))).toEqual([7, 8, 9]);
  });

  test("Softmax takes the axes from 1 on before opset 13, and then the last", () => {
    expect(on(np.zeros([1, 2, 2]), "Softmax", 11)).toEqual(Array(4).fill(0.25));
    expect(on(np.zeros([1, 2, 2]), "Softmax", 13)).toEqual(Array(4).fill(0.5));
  });

  test("Div truncates integers", () => {
    expect(on(int64([-7, 8]), "Div", 14, [int64([2, -3])])).toEqual([-3, -2]);
  });

  test("opset 6 lines an operand up at an axis, and a slope with the channels", () => {
    const x = np.full([1, 2, 2], -1);
    const y = np.array([10, 20]);
    expect(on(x, "Add", 6, [y], { broadcast: 1, axis: 1 })).toEqual([9, 9, 19, 19]);
    expect(on(x, "Add", 6, [y], { broadcast: 1 })).toEqual([9, 19, 9, 19]);
    expect(on(x, "PRelu", 6, [y])).toEqual([-10, -10, -20, -20]);
    expect(on(x, "PRelu", 7, [y])).toEqual([-10, -20, -10, -20]);
  });
});

test("what would give a wrong answer is an error that names the node", () => {
  const gather = (i) => run("Gather", 13, [digits, i]);
  expectFailure(() => gather(int64([10])), "invalid-index", '"only" (Gather): The index 10');
  expectFailure(() => jit(gather)(int64([-11])), "check-failed", '"only" (Gather): An index is out of range');
  expectFailure(() => run("GatherElements", 13, [np.ones([1, 2]), int64([[0], [0]])], { axis: 1 }), "invalid-index");
  expectFailure(() => run("Add", 14, [digits, int64(1)]), "dtype-mismatch", "float32 and int64");
  expectFailure(() => run("Dropout", 13, [digits, np.array(0.5), np.array(true)]), "unsupported", "training");
  const window = jit((i) => run("Slice", 13, [digits, i, i.add(2)]));
  expect([8, -3].map((i) => valuesOf(window(int64([i]))))).toEqual([
    [8, 9],
    [7, 8],
  ]);
  for (const i of [9, -2, -11]) expectFailure(() => window(int64([i])), "check-failed", "past an end");
});

test("gradients and batches pass through indexing", () => {
  const loss = (x, i) => run("Gather", 13, [x, i]).square().sum();
  const gradients = vmap(grad(loss), { inAxes: [null, 0] })(
    np.array([1, 2, 3]),
    int64([
      [0, 0],
      [-1, 1],
    ]),
  );
  expect(gradients.toArray()).toEqual([
    [4, 0, 0],
    [0, 4, 6],
  ]);
});

test("a square is a product, and a Gather of neighbours a view", () => {
  const f = (x) => run("Gather", 13, [run("Pow", 15, [x, np.array(2)]), int64([1, 2])]);
  const text = String(trace(f, [spec("float32", ["n"])]));
  expect(text).toMatch(/= mul .*\n.*= slice /);
  expect(text).not.toMatch(/= (pow|gather) /);
});
