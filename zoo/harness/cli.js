// The work that goes through the `tracefuse` command: compiling an artefact, and profiling.

import { execFile } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { mapValues } from "../../bench/workloads/arrays.js";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

async function tracefuse(args) {
  try {
    return (await promisify(execFile)(process.execPath, [CLI, ...args], { maxBuffer: Infinity })).stdout;
  } catch (error) {
    throw new Error(error.stderr?.trim() || error.message);
  }
}

/** Compiles a decoder for a batch of one and any length. Returns the path of the module, and the size of its weights. */
export async function compileArtefact(file, folder, threads) {
  await tracefuse(["compile", file, "--out", folder, "--dim", "batch_size=1", "--threads", String(threads)]);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  const stem = join(folder, basename(file, ".onnx"));
  return { artefact: `${stem}.js`, weightBytes: statSync(`${stem}.weights.bin`).size };
}

/** What `tracefuse bench --profile` says of the first call of a job: text, or with `json` an object. */
export async function profileJob(job, folder, { threads, json }) {
  const { writeNpz } = await import("../../dist/formats/io.js");
  const { tensor } = await import("../engines/tracefuse.js");
  const { use_cache_branch: branch, ...inputs } = job.inputs;
  const inputFile = join(folder, "inputs.npz");
  writeFileSync(inputFile, writeNpz(mapValues(inputs, tensor)));
  const flags = ["--profile", "--input", inputFile, "--threads", String(threads)];
  if (branch) flags.push("--const", `use_cache_branch=[${branch.data[0] === 1}]`);
  if (json) flags.push("--json");
  const printed = await tracefuse(["bench", job.file, ...flags]);
  return json ? JSON.parse(printed) : printed.trimEnd();
}
