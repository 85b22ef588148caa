import { fork } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { parseArgs } from "node:util";
import { print, runCommand, select } from "../bench/harness/command.js";
import { formatTable } from "../bench/harness/report.js";
import { findAdapter } from "../bench/harness/webgpu/dawn.js";
import { mapValues } from "../bench/workloads/arrays.js";
import { modelFolder } from "./cache/sources.js";
import * as referenceEngine from "./engines/reference.js";
import { fromOrt } from "./harness/arrays.js";
import { checkResult } from "./harness/check.js";
import { Runner } from "./harness/runner.js";
import { firstInputs } from "./models/decoders.js";
import { models } from "./models/index.js";
import { loadTokenizer, onnxFile, readJson } from "./models/preprocessing.js";

const WORKER = new URL("./harness/gpu-worker.js", import.meta.url);
const ENGINES = [{ name: "tracefuse" }, { name: "onnxruntime-web" }];

// The inputs are short, since a software adapter takes about a second for each token.
const TEXT = "The capital of France";
// The cache doubles at the first token after the prompt, and the pool of buffers has settled two tokens later.
const STEPS = 5;

async function sentenceJob(folder, reference) {
  const file = onnxFile(folder, "model");
  const { inputNames } = await reference.session(file);
  const encoded = (await loadTokenizer(folder))([TEXT]);
  return { file, inputs: mapValues(Object.fromEntries(inputNames.map((name) => [name, encoded[name]])), fromOrt) };
}

async function generationJob(folder, reference) {
  const file = onnxFile(folder, "model_q4");
  const prompt = (await loadTokenizer(folder)).encode(TEXT);
  return { file, inputs: await firstInputs(folder, reference, file, prompt), steps: STEPS };
}

const JOBS = { "minilm-f32": sentenceJob, "smollm2-plain": generationJob, "smollm2-gqa": generationJob };
const MODELS = models.filter(({ name }) => name in JOBS);

const USAGE = `Usage: node zoo/webgpu.js [filter...] [options]

Runs each model whose name contains one of the filters on WebGPU, through tracefuse/ort and through ONNX Runtime Web on
the same adapter. It checks both against native ONNX Runtime, and counts what a warm sentence or token asks of the GPU.
On a real GPU it also times the rows that \`npm run zoo\` has for the model.

  --engines A,B  run only these of ${ENGINES.map(({ name }) => name).join(", ")}
  --json         print the report as JSON, and its table on stderr

Models: ${MODELS.map(({ name }) => name).join(", ")}

Exit status: 0 done, 1 there is no adapter, or tracefuse failed or gave a wrong result, 2 wrong usage.`;

function parseCommandLine() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { engines: { type: "string" }, json: { type: "boolean" }, help: { type: "boolean", short: "h" } },
  });
  return {
    ...values,
    engines: select("engine", ENGINES, values.engines?.split(",") ?? [], (name, term) => name === term),
    models: select("model", MODELS, positionals),
  };
}

/** Each engine gets a process, since both register the provider "webgpu" with onnxruntime-common. */
async function runInProcess(engine, job, timed) {
  const child = fork(WORKER, { serialization: "advanced", stdio: ["ignore", 2, 2, "ipc"] });
  let answer;
  child.on("message", (message) => {
    answer = message;
  });
  child.send({ engine, job, timed });
  const [status, signal] = await once(child, "close");
  if (!answer) throw new Error(`its process ended with ${signal ?? `the status ${status}`}`);
  return answer;
}

async function* rowsOf(model, engines, adapter) {
  const folder = await modelFolder(model.folder);
  const reference = new Runner(referenceEngine);
  const job = await JOBS[model.name](folder, reference);
  const expected = await reference.evaluate(job);
  const timed = adapter.software ? [] : (await model.plan(folder, reference)).jobs.filter((each) => each.timed);
  const expectedOfTimed = [];
  for (const each of timed) expectedOfTimed.push(await reference.evaluate(each));
  await reference.close();
  const sizes = { layers: readJson(folder, "config").num_hidden_layers, weightBytes: statSync(job.file).size };
  for (const { name: engine } of engines) {
    console.error(`${model.name} on ${engine}`);
    const row = { model: model.name, engine, ...sizes };
    try {
      const { result, counts, measured } = await runInProcess(engine, job, timed);
      Object.assign(row, counts);
      row.error = checkResult(result, expected, model);
      row.times = measured.map(({ result: tuned, seconds }, i) => {
        checkResult(tuned, expectedOfTimed[i], model);
        return { job: timed[i].name, seconds };
      });
    } catch (error) {
      row.failure = error.message;
    }
    yield row;
  }
}

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

const COLUMNS = {
  model: (row) => row.model,
  engine: (row) => row.engine,
  error: (row) => row.error?.toPrecision(2) ?? "wrong",
  dispatches: (row) => row.dispatches,
  "per layer": (row) => (row.dispatches / row.layers).toFixed(1),
  submits: (row) => row.submits,
  "new buffers": (row) => row.buffers,
  "new bind groups": (row) => row.bindGroups,
  "MB held": (row) => megabytes(row.heldBytes),
  "of weights and cache": (row) => `${(row.heldBytes / (row.weightBytes + row.cacheBytes)).toFixed(2)}×`,
};

function formatReport({ adapter, rows }) {
  const counted = rows.filter((row) => row.dispatches !== undefined);
  const cells = [
    Object.keys(COLUMNS),
    ...counted.map((row) => Object.values(COLUMNS).map((cell) => String(cell(row)))),
  ];
  const times = rows.flatMap(({ model, engine, times: measured = [] }) =>
    measured.map(({ job, seconds }) => `${model}, ${job}, on ${engine}: ${(seconds * 1e3).toPrecision(3)} ms`),
  );
  const faults = rows.filter((row) => row.failure).map((row) => `FAILED ${row.model} on ${row.engine}: ${row.failure}`);
  return [`Adapter: ${adapter.name}`, "", ...formatTable(cells), ...times.sort(), ...faults].join("\n");
}

async function run({ models: chosen, engines, json }) {
  const adapter = await findAdapter();
  if (!adapter) {
    console.error("There is no WebGPU adapter.");
    return 1;
  }
  const rows = [];
  for (const model of chosen) for await (const row of rowsOf(model, engines, adapter)) rows.push(row);
  const failures = rows.filter(({ engine, failure }) => failure && engine === "tracefuse");
  return print({ adapter, rows, failures }, formatReport, json);
}

await runCommand(USAGE, parseCommandLine, run);
