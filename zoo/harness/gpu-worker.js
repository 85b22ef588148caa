// Runs one job of zoo/webgpu.js on one engine, and counts what its last call asks of the GPU.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { startCounting } from "../../bench/harness/webgpu/counter.js";
import { installDawn } from "../../bench/harness/webgpu/dawn.js";
import { ortEngine } from "../engines/ort-api.js";
import { isCache } from "./generation.js";
import { Runner } from "./runner.js";

// A pool that alternates between two buffers has seen both by the third call.
const CALLS = 3;

const LOADERS = {
  async tracefuse() {
    const ort = await import("../../dist/ort/index.js");
    ort.env.tracefuse.cache = false;
    return ort;
  },
  async "onnxruntime-web"() {
    await import("../../bench/harness/webgpu/onnxruntime-on-dawn.js");
    const ort = await import("onnxruntime-web/webgpu");
    ort.env.wasm.numThreads = 1;
    return ort;
  },
};

const [{ engine, job }] = await once(process, "message");
await installDawn();
const ort = await LOADERS[engine]();
const counter = startCounting();
const caches = Object.keys(job.inputs)
  .filter(isCache)
  .map((name) => name.replace("past_key_values", "present"));
let counts;

/** A session that keeps its cache on the GPU, as those of transformers.js do. */
async function openCounted(file) {
  const session = await ort.InferenceSession.create(readFileSync(file), {
    executionProviders: ["webgpu"],
    preferredOutputLocation: Object.fromEntries(caches.map((name) => [name, "gpu-buffer"])),
    logSeverityLevel: 3,
  });
  return {
    async run(feeds) {
      counter.take();
      const outputs = await session.run(feeds);
      const cacheBytes = caches.reduce((sum, name) => sum + Float32Array.BYTES_PER_ELEMENT * outputs[name].size, 0);
      counts = { ...counter.take(), heldBytes: counter.heldBytes(), cacheBytes };
      return outputs;
    },
  };
}

const runner = new Runner(ortEngine(ort, openCounted));
let result;
for (let call = 0; call < (job.steps ? 1 : CALLS); call++) result = await runner.evaluate(job);
process.send({ result, counts }, () => process.exit(0));
