import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { engines } from "./engines/index.js";
import { Contest } from "./harness/contest.js";
import { buildReport, formatReport } from "./harness/report.js";
import { findAdapter } from "./harness/webgpu/dawn.js";
import { buildGpuReport, formatGpuReport } from "./harness/webgpu/report.js";
import { workloadsFor } from "./workloads/index.js";

const names = (items) => items.map(({ name }) => name).join(", ");

const USAGE = `Usage: node bench/main.js [filter...] [options]

Times tracefuse beside its peers on each workload whose name contains one of the filters.

  --gpu          run the WebGPU suite, which also counts dispatches and bytes moved; on a software adapter it
                 uses small sizes and times nothing
  --engines A,B  run only these engines
  --rounds N     how many turns each engine gets at a workload (default 7)
  --tensors      give tracefuse its inputs through np.array, and leave all freeing to the garbage collector
  --json         print the report as JSON, with every variant of every engine

Engines:    ${names(engines)}
Workloads:  ${names(workloadsFor({ target: "wasm" }))}
With --gpu: ${names(workloadsFor({ target: "webgpu" }))}

Exit status: 0 done, 1 an engine failed or gave a wrong output or there is no adapter, 2 wrong usage.`;

function parseCommandLine() {
  const { values, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
      gpu: { type: "boolean", default: false },
      engines: { type: "string" },
      rounds: { type: "string", default: "7" },
      tensors: { type: "boolean", default: false },
      json: { type: "boolean", default: false },
      help: { type: "boolean", short: "h", default: false },
    },
  });
  const rounds = Number(values.rounds);
  if (!Number.isInteger(rounds) || rounds < 1) {
    throw new Error(`--rounds needs a positive whole number, but got "${values.rounds}".`);
  }
  if (values.gpu && values.tensors) throw new Error("--tensors does not go with --gpu, whose inputs stay on the GPU.");
  const target = values.gpu ? "webgpu" : "wasm";
  const available = engines.filter(({ targets }) => targets.includes(target));
  return {
    ...values,
    rounds,
    engines: select("engine", available, values.engines?.split(",") ?? [], (name, term) => name === term),
    workloads: select("workload", workloadsFor({ target }), filters, (name, term) => name.includes(term)),
  };
}

/** The items that match a term, or all of them if there is no term. */
function select(noun, items, terms, matches) {
  const stray = terms.find((term) => !items.some(({ name }) => matches(name, term)));
  if (stray !== undefined) throw new Error(`No ${noun} matches "${stray}".`);
  return items.filter(({ name }) => terms.length === 0 || terms.some((term) => matches(name, term)));
}

async function runContest(engines, workloads, options) {
  const contest = new Contest(engines, options);
  const outcomes = [];
  try {
    for (const workload of workloads) {
      console.error(`[${outcomes.length + 1}/${workloads.length}] ${workload.name}`);
      outcomes.push(await contest.run(workload));
    }
  } finally {
    contest.close();
  }
  return outcomes;
}

const host = () => ({ node: process.version, cpu: cpus()[0]?.model.trim() ?? "unknown CPU" });

async function benchWasm({ engines, workloads, rounds, tensors, json }) {
  const outcomes = await runContest(engines, workloads, { target: "wasm", rounds, tensors });
  return print(buildReport({ ...host(), rounds, tensors }, engines, outcomes), formatReport, json);
}

async function benchWebGpu({ engines, workloads, rounds, json }) {
  const adapter = await findAdapter();
  if (!adapter) {
    console.error(
      "There is no WebGPU adapter. Without a GPU, install SwiftShader: apt-get install chromium libvulkan1",
    );
    return 1;
  }
  const options = { target: "webgpu", small: adapter.software, rounds: adapter.software ? 0 : rounds };
  const sized = workloadsFor(options).filter(({ name }) => workloads.some((chosen) => chosen.name === name));
  const outcomes = await runContest(engines, sized, options);
  return print(
    buildGpuReport({ ...host(), adapter, rounds: options.rounds }, engines, outcomes),
    formatGpuReport,
    json,
  );
}

/** Prints a report and gives the exit status. */
function print(report, format, json) {
  console.log(json ? JSON.stringify(report, null, 2) : format(report));
  return report.failures.length === 0 ? 0 : 1;
}

async function main() {
  let options;
  try {
    options = parseCommandLine();
  } catch (error) {
    console.error(`${error.message}\n\n${USAGE}`);
    return 2;
  }
  if (!options.help) return options.gpu ? benchWebGpu(options) : benchWasm(options);
  console.log(USAGE);
  return 0;
}

process.exitCode = await main();
