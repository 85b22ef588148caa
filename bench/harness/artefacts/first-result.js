// A process that runs a model once, as a user's program would: `first-result.js ENGINE FOLDER`.
// It sends its parent the output, the time since the process started, and its peak memory.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { deserialize } from "node:v8";
import { peakBytes } from "../peak-memory.js";

const [engine, folder] = process.argv.slice(2);
const { inputs, constants } = deserialize(readFileSync(join(folder, "inputs.bin")));

const engines = {
  async tracefuse() {
    const { load } = await import(pathToFileURL(join(folder, "fixed", "model.js")).href);
    return Object.values((await load()).run(inputs))[0].data;
  },

  async onnxruntime() {
    const ort = await import("onnxruntime-web");
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(readFileSync(join(folder, "model.onnx")), {
      logSeverityLevel: 3,
    });
    const toFeed = ([name, { data, shape }]) => [name, new ort.Tensor(data, shape)];
    const outputs = await session.run(Object.fromEntries(Object.entries({ ...inputs, ...constants }).map(toFeed)));
    return outputs[session.outputNames[0]].data;
  },

  /** What Node itself costs. */
  node: () => undefined,
};

const output = await engines[engine]();
const seconds = performance.now() / 1e3;
process.send({ seconds, bytes: peakBytes(), output });
