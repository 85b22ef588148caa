// One engine in a page or in Bun. It asks the contest's server for each command, and sends the answer with the next request.

import { parse, stringify } from "devalue";
import { ortEngine } from "../engines/ort-api.js";
import { createResponder } from "../harness/commands.js";

const origin = globalThis.location?.origin ?? process.argv[2];

const ENGINES = {
  async "tracefuse-ort"() {
    const ort = await import("../../dist/ort/index.js");
    ort.env.tracefuse.cache = false;
    return ort;
  },
  async "onnxruntime-web"() {
    const ort = await import("onnxruntime-web");
    if (globalThis.location) ort.env.wasm.wasmPaths = `${origin}/onnxruntime-web/`;
    return ort;
  },
};

async function loadEngine(name) {
  const ort = await ENGINES[name]();
  return ortEngine(ort, async (file, { threads }) => {
    ort.env.wasm.numThreads = threads;
    const bytes = await (await fetch(`${origin}/zoo/${file}`)).arrayBuffer();
    return ort.InferenceSession.create(bytes, { executionProviders: ["wasm"], logSeverityLevel: 3 });
  });
}

async function exchange(answer) {
  const response = await fetch(`${origin}/next`, { method: "POST", body: stringify(answer) });
  return parse(await response.text());
}

const { engine, options } = await exchange({});
const respond = createResponder(loadEngine(engine), options);
for (let answer = {}; ; ) answer = await respond(await exchange(answer));
