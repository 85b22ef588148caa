import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { serialize } from "node:v8";
import { mapValues } from "../../workloads/arrays.js";
import { checkOutput } from "../check.js";
import { median, secondsPerCall } from "../statistics.js";
import { createTimer } from "../timer.js";

const CLI = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const DTYPE = { Float32Array: "float32", BigInt64Array: "int64" };

/** Compiles the model in `folder` to a folder `name` inside it. */
function compile(folder, name, shapes, { inputs, constants }) {
  const flags = [
    ...Object.entries(inputs).map(([key, { data }]) => `--spec=${key}=${DTYPE[data.constructor.name]}[${shapes[key]}]`),
    ...Object.entries(constants).map(([key, { data }]) => `--const=${key}=${data[0]}`),
  ];
  return promisify(execFile)(process.execPath, [CLI, "compile", "model.onnx", "--out", name, ...flags], {
    cwd: folder,
  });
}

/** The process is ended once it has reported, or V8 would go on optimising it during the next one's turn. */
async function firstResult(engine, folder) {
  const child = fork(new URL("./first-result.js", import.meta.url), [engine, folder], {
    serialization: "advanced",
    stdio: ["ignore", process.stderr, process.stderr, "ipc"],
  });
  let report;
  child.once("message", (message) => {
    report = message;
    child.kill("SIGKILL");
  });
  const [status, signal] = await once(child, "close");
  if (!report) throw new Error(`the process of ${engine} ended with ${signal ?? `status ${status}`}`);
  return report;
}

/** Returns the medians of each engine's starts, and the output of ONNX Runtime, against which the artefact's is checked. */
async function measureStarts(folder, tolerance, count) {
  const starts = { tracefuse: [], onnxruntime: [], node: [] };
  for (let start = 0; start < count; start++) {
    for (const [engine, reports] of Object.entries(starts)) reports.push(await firstResult(engine, folder));
  }
  const expected = starts.onnxruntime[0].output;
  for (const { output } of starts.tracefuse) checkOutput(output, expected, tolerance);
  const medians = (reports) => ({
    seconds: median(reports.map(({ seconds }) => seconds)),
    bytes: median(reports.map(({ bytes }) => bytes)),
  });
  return { expected, start: mapValues(starts, medians) };
}

/** The time of a warm call of each artefact. They take short turns. */
async function measureCalls(folder, inputs, check, rounds) {
  const trials = {};
  for (const name of ["fixed", "symbolic"]) {
    const { load } = await import(pathToFileURL(join(folder, name, "model.js")).href);
    const model = await load();
    const run = (values) => Object.values(model.run(values))[0].data;
    trials[name] = { run, time: await createTimer(run, [inputs]), batches: [] };
  }
  for (let round = 0; round < rounds; round++) {
    for (const { batches, time } of Object.values(trials)) batches.push(...(await time()));
  }
  for (const { run } of Object.values(trials)) check(run(inputs));
  return mapValues(trials, secondsPerCall);
}

/** Compiles a model with the command line, with fixed and with symbolic sizes, and measures the artefacts. */
export async function measureArtefacts({ create, symbolic, tolerance }, { starts, rounds }) {
  const { bytes, calls, constants } = create();
  const values = { inputs: calls[0], constants };
  const folder = await mkdtemp(join(tmpdir(), "tracefuse-bench-"));
  try {
    const files = { "model.onnx": bytes, "inputs.bin": serialize(values), "package.json": '{ "type": "module" }' };
    for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
    const fixed = mapValues(values.inputs, ({ shape }) => shape);
    await Promise.all(
      Object.entries({ fixed, symbolic }).map(([name, shapes]) => compile(folder, name, shapes, values)),
    );
    const { expected, start } = await measureStarts(folder, tolerance, starts);
    const check = (output) => checkOutput(output, expected, tolerance);
    return { start, call: await measureCalls(folder, values.inputs, check, rounds) };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
