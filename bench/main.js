import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { engines } from "./engines/index.js";
import { Contest } from "./harness/contest.js";
import { buildReport, formatReport } from "./harness/report.js";
import { workloads } from "./workloads/index.js";

const USAGE = `Usage: node bench/main.js [filter...] [options]

Times tracefuse beside its peers on each workload whose name contains one of the filters.

  --engines A,B  run only these engines
  --rounds N     how many turns each engine gets at a workload (default 7)
  --tensors      give tracefuse its inputs through np.array, and leave all freeing to the garbage collector
  --json         print the report as JSON, with every variant of every engine

Engines:   ${engines.map(({ name }) => name).join(", ")}
Workloads: ${workloads.map(({ name }) => name).join(", ")}

Exit status: 0 done, 1 an engine failed or gave a wrong output, 2 wrong usage.`;

function parseCommandLine() {
  const { values, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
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
  return {
    ...values,
    rounds,
    engines: select("engine", engines, values.engines?.split(",") ?? [], (name, term) => name === term),
    workloads: select("workload", workloads, filters, (name, term) => name.includes(term)),
  };
}

/** The items that match a term, or all of them if there is no term. */
function select(noun, items, terms, matches) {
  const stray = terms.find((term) => !items.some(({ name }) => matches(name, term)));
  if (stray !== undefined) throw new Error(`No ${noun} matches "${stray}".`);
  return items.filter(({ name }) => terms.length === 0 || terms.some((term) => matches(name, term)));
}

async function bench({ engines, workloads, rounds, tensors, json }) {
  const contest = new Contest(engines, { rounds, tensors });
  const outcomes = [];
  try {
    for (const workload of workloads) {
      console.error(`[${outcomes.length + 1}/${workloads.length}] ${workload.name}`);
      outcomes.push(await contest.run(workload));
    }
  } finally {
    contest.close();
  }
  const setting = { node: process.version, cpu: cpus()[0]?.model.trim() ?? "unknown CPU", rounds, tensors };
  const report = buildReport(setting, engines, outcomes);
  console.log(json ? JSON.stringify(report, null, 2) : formatReport(report));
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
  if (!options.help) return bench(options);
  console.log(USAGE);
  return 0;
}

process.exitCode = await main();
