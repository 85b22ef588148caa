import { parseArgs } from "node:util";
import { measureArtefacts } from "./harness/artefacts/measure.js";
import { formatArtefactReport } from "./harness/artefacts/report.js";
import { countOption, host, print, runCommand, select } from "./harness/command.js";
import { MODELS } from "./workloads/index.js";

const USAGE = `Usage: node bench/artefacts.js [filter...] [options]

Compiles each model whose name contains one of the filters. Measures the time from the start of a process to the first
result, and the peak memory, beside ONNX Runtime Web; and a warm call with symbolic sizes beside one with fixed sizes.

  --starts N  how many processes each engine starts (default 3)
  --rounds N  how many turns of warm calls each artefact gets (default 7)
  --json      print the report as JSON, and its tables on stderr

Models: ${MODELS.map(({ name }) => name).join(", ")}

Exit status: 0 done, 1 a model failed or gave a wrong output, 2 wrong usage.`;

function parseCommandLine() {
  const { values, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
      starts: { type: "string", default: "3" },
      rounds: { type: "string", default: "7" },
      json: { type: "boolean", default: false },
      help: { type: "boolean", short: "h", default: false },
    },
  });
  const starts = countOption(values, "starts");
  const rounds = countOption(values, "rounds");
  return { ...values, starts, rounds, workloads: select("model", MODELS, filters) };
}

async function benchArtefacts({ workloads, starts, rounds, json }) {
  const models = [];
  const failures = [];
  for (const [index, workload] of workloads.entries()) {
    console.error(`[${index + 1}/${workloads.length}] ${workload.name}`);
    try {
      models.push({ name: workload.name, ...(await measureArtefacts(workload, { starts, rounds })) });
    } catch (error) {
      failures.push({ workload: workload.name, engine: "tracefuse", error: error.message });
    }
  }
  return print({ ...host(), starts, rounds, models, failures }, formatArtefactReport, json);
}

await runCommand(USAGE, parseCommandLine, benchArtefacts);
