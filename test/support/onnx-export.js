import * as ort from "onnxruntime-web";
import { expect } from "vitest";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { prepareForExport } from "../../compiler/passes/pipeline.ts";
import { writeOnnx } from "../../formats/export/onnx/write.ts";

ort.env.wasm.numThreads = 1;

export const exported = (graph) => writeOnnx(prepareForExport(graph, { complex: true }));

/** Runs the model `bytes` in ONNX Runtime on each list of inputs. */
export async function runOnnx(bytes, ...calls) {
  const session = await ort.InferenceSession.create(bytes, { logSeverityLevel: 3 });
  const { inputNames, outputNames } = session;
  const results = [];
  for (const inputs of calls) {
    const feeds = inputs.map(({ dtype, data, shape }, i) => [inputNames[i], new ort.Tensor(dtype, data, shape)]);
    const outputs = await session.run(Object.fromEntries(feeds));
    results.push(
      outputNames.map((name) => ({ dtype: outputs[name].type, shape: outputs[name].dims, data: outputs[name].data })),
    );
  }
  await session.release();
  return { inputNames, outputNames, results };
}

/** Whole numbers must be equal, and floats within `rtol` of the wanted value, plus `atol`. */
export function expectResults(results, wanted, { rtol = 1e-5, atol = 0, labels = [] } = {}) {
  const typesOf = (tensors) => tensors.map(({ dtype, shape }) => `${dtype}[${shape}]`);
  expect(typesOf(results)).toEqual(typesOf(wanted));
  const faults = wanted.flatMap(({ dtype, data }, i) => {
    const got = results[i].data;
    const isClose = (value, j) => Number.isFinite(value) && Math.abs(value - got[j]) <= rtol * Math.abs(value) + atol;
    const at = data.findIndex(
      (value, j) => !(value === got[j] || Object.is(value, got[j]) || (dtype.startsWith("float") && isClose(value, j))),
    );
    return at < 0 ? [] : `${labels[i] ?? `result ${i}`} has ${got[at]} at ${at}, not ${data[at]}`;
  });
  expect(faults).toEqual([]);
}

/** The export of `graph` gives what the interpreter does. */
export async function expectExportAgrees(graph, inputs, options) {
  const { results } = await runOnnx(exported(graph), inputs);
  expectResults(results[0], interpret(graph, inputs), options);
}
