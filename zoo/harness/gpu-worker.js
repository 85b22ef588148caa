// Runs one model of zoo/webgpu.js on one engine. It counts what the last call of `job` asks of the GPU, and times each of `timed`.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { median } from "../../bench/harness/statistics.js";
import { startCounting } from "../../bench/harness/webgpu/counter.js";
import { installDawn } from "../../bench/harness/webgpu/dawn.js";
import { ortEngine } from "../engines/ort-api.js";
import { isCache } from "./generation.js";
import { Runner } from "./runner.js";

// A pool that alternates between two buffers has seen both by the third call.
const CALLS = 3;
const TURNS = { warmUp: 4, timed: 7 };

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

const [{ engine, job, timed }] = await once(process, "message");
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
const counted = { result, counts };
counter.stop();

/** The result of a job under the schedules that tuning chose, and the median time of one call or token. */
async function measure(timedJob) {
  await runner.time(timedJob);
  await ort.tuneWebGpu?.();
  const tuned = await runner.evaluate(timedJob);
  for (let turn = 0; turn < TURNS.warmUp; turn++) await runner.time(timedJob);
  const times = [];
  for (let turn = 0; turn < TURNS.timed; turn++) times.push(...(await runner.time(timedJob)));
  return { result: tuned, seconds: median(times) };
}

const measured = [];
for (const timedJob of timed) measured.push(await measure(timedJob));
process.send({ ...counted, measured }, () => process.exit(0));
