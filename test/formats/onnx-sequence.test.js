import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { checkGrads, compile, jit, np, spec, trace, vmap } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { noExternalFiles } from "../../formats/onnx/external.ts";
import { openOnnx } from "../../formats/onnx/model.ts";
import { OPS } from "../../formats/onnx/ops/index.ts";
import { targets } from "../support/targets.js";
import { CLOSE, expectTensor, sample, tensorFrom, valuesOf } from "../support/tensors.js";

// The expected values are native ONNX Runtime's, but for one of ONNX's reference evaluator.
// See fixtures/onnx-sequence/generate.py.

const ARRAYS = {
  bool: Uint8Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
};

const cases = JSON.parse(gunzipSync(readFileSync(new URL("../fixtures/onnx-sequence/cases.json.gz", import.meta.url))));
const bytesOf = (text) => Uint8Array.from(Buffer.from(text, "base64"));
const unpacked = ({ dtype, shape, data }) => ({ dtype, shape, data: new ARRAYS[dtype](bytesOf(data).buffer) });
const feedOf = ({ inputs }) =>
  Object.fromEntries(Object.entries(inputs).map(([name, x]) => [name, tensorFrom(unpacked(x))]));
const specsOf = ({ inputs }) => [
  Object.fromEntries(inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)])),
];

function load(name) {
  const found = cases.find((each) => each.name === name);
  return { ...found, model: loadOnnx(bytesOf(found.model)) };
}

async function expectRecorded(name, target) {
  const { model, runs, atol } = load(name);
  const f = jit((inputs) => model.call(inputs), { specs: specsOf(model), target });
  for (const run of runs) {
    const results = f(feedOf(run));
    for (const [i, output] of model.outputs.entries()) {
      await expectTensor(results[output.name], unpacked(run.outputs[i]), { rtol: 0, atol }, `output ${i}`);
    }
  }
}

describe("with symbolic sizes, as in ONNX Runtime", () => {
  test.each(cases.map(({ name }) => name))("%s", (name) => expectRecorded(name, "interpreter"));

  test("a quantized BERT encoder, on wasm", () => expectRecorded("a quantized BERT encoder", "wasm"));

  // ONNX's node tests, which run compiled, have no case of ONNX Runtime's own ops.
  const isContrib = (op) => op.startsWith("com.microsoft.") || op === "SimplifiedLayerNormalization";
  const opsOf = ({ model }) => openOnnx(bytesOf(model), "The model", noExternalFiles).ops();
  const contrib = cases.filter((each) => opsOf(each).some(isContrib));

  test("each of ONNX Runtime's own ops has a case", () => {
    const covered = new Set(contrib.flatMap(opsOf));
    expect([...OPS.keys()].filter((op) => isContrib(op) && !covered.has(op))).toEqual([]);
  });

  const COMPILED = ["QLinearConv by channel", "a log-mel front end", "LSTM in both directions, with ragged lengths"];
  describe.each(targets.filter((target) => target !== "interpreter"))("on %s", (target) => {
    test.each([...COMPILED, ...contrib.map(({ name }) => name)])("%s", (name) => expectRecorded(name, target));
  });
});

describe("a recurrent layer", () => {
  const graphOf = (name) => {
    const { model } = load(name);
    return String(trace((inputs) => model.call(inputs), specsOf(model)));
  };

  test("has one product before its loop and one in it, and no loop for one step", () => {
    expect(graphOf("LSTM clipped, with coupled gates").match(/\b(matmul|scan) /g)).toEqual([
      "matmul ",
      "scan ",
      "matmul ",
    ]);
    expect(graphOf("LSTM of one step")).not.toContain("scan");
  });

  test("has derivatives, and maps over a batch", async () => {
    const { model, runs } = load("GRU that resets last");
    const f = jit((x) => model.call({ x })[model.outputs[0].name], { target: "interpreter" });
    const { x } = feedOf(runs[0]);
    checkGrads(f, [x], { order: 1, modes: ["rev"] });
    const both = vmap(f)(np.stack([tensorFrom(sample(x.shape)), x]));
    await expectTensor(both.get(1), unpacked(runs[0].outputs[0]), CLOSE);
  });

  test("takes a sequence of no steps", async () => {
    const { model } = load("GRU that resets last");
    const [y, last] = Object.values(model.call({ x: np.zeros([0, 3, 3]) }));
    expect(y.shape).toEqual([0, 2, 3, 2]);
    expect(await valuesOf(last)).toEqual(await valuesOf(Object.values(model.weights).at(-1)));
  });
});

test("8-bit weights are not widened in an artefact", async () => {
  const w = np.array(
    Int8Array.from({ length: 128 * 128 }, (_, i) => i % 251),
    { shape: [128, 128] },
  );
  const product = (x) => x.matmul(w.astype("int32").sub(3));
  const { files } = await compile(product, [spec("int32", ["batch", 128])]);
  expect(files["product.weights.bin"].length).toBeLessThan(w.size + 512);
});
