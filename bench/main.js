import { parseArgs } from "node:util";
import { engines } from "./engines/index.js";
import { countOption, host, print, runCommand, select } from "./harness/command.js";
import { Contest, runsOn } from "./harness/contest.js";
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
  --threads N    run the threaded suite, with N threads for each engine, beside N processes of one thread
  --tensors      give tracefuse its inputs through np.array, and leave all freeing to the garbage collector
  --json         print the report as JSON, with every variant of every engine, and its tables on stderr

Engines:    ${names(engines)}
Workloads:  ${names(workloadsFor({ target: "wasm" }))}
Threaded:   ${names(workloadsFor({ target: "wasm", threads: 2 }))}
With --gpu: ${names(workloadsFor({ target: "webgpu" }))}

Exit status: 0 done, 1 an engine failed or gave a wrong output or there is no adapter, 2 wrong usage.`;

function parseCommandLine() {
  const { values, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
      gpu: { type: "boolean", default: false },
      engines: { type: "string" },
      rounds: { type: "string", default: "7" },
      threads: { type: "string", default: "1" },
      tensors: { type: "boolean", default: false },
      json: { type: "boolean", default: false },
      help: { type: "boolean", short: "h", default: false },
    },
  });
  const rounds = countOption(values, "rounds");
  const threads = countOption(values, "threads");
  if (values.gpu && threads > 1) throw new Error("--threads does not go with --gpu.");
  if (values.gpu && values.tensors) throw new Error("--tensors does not go with --gpu, whose inputs stay on the GPU.");
  const target = values.gpu ? "webgpu" : "wasm";
  const available = engines.filter(({ targets }) => targets.includes(target));
  const chosen = select("engine", available, values.engines?.split(",") ?? [], (name, term) => name === term);
  const workloads = select("workload", workloadsFor({ target, threads }), filters);
  const entrants = chosen.filter((engine) => workloads.some((workload) => runsOn(workload, engine)));
  return { ...values, rounds, threads, engines: entrants, workloads };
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

async function benchWasm({ engines, workloads, rounds, threads, tensors, json }) {
  const outcomes = await runContest(engines, workloads, { target: "wasm", rounds, threads, tensors });
  return print(buildReport({ ...host(), rounds, threads, tensors }, engines, outcomes), formatReport, json);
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

await runCommand(USAGE, parseCommandLine, (options) => (options.gpu ? benchWebGpu(options) : benchWasm(options)));
