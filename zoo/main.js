import { parseArgs } from "node:util";
import { countOption, host as machine, print, runCommand, select } from "../bench/harness/command.js";
import { CACHE } from "./cache/files.js";
import { modelFolder } from "./cache/sources.js";
import { engines } from "./engines/index.js";
import { runModel } from "./harness/contest.js";
import { buildReport, formatReport } from "./harness/report.js";
import { models } from "./models/index.js";

const HOSTS = ["node", "chromium", "firefox", "bun"];

const USAGE = `Usage: node zoo/main.js [filter...] [options]

Checks against ONNX Runtime each pretrained model whose name contains one of the filters, and times it beside ONNX
Runtime Web. Models are downloaded or exported once, into ${CACHE} (or $TRACEFUSE_ZOO).

  --check        only check, and time nothing
  --profile      check, then print the time of each kernel of each row
  --fetch        only fill the cache, and print each model's folder
  --host NAME    run tracefuse/ort and the peer in one of ${HOSTS.join(", ")} (default node)
  --engines A,B  run only these of ${engines.map(({ name }) => name).join(", ")}
  --threads N    give each engine N threads (default 1)
  --rounds N     the most turns that each engine gets at a row (default 7)
  --json         print the report as JSON, and its tables on stderr

Models: ${models.map(({ name }) => name).join(", ")}

Exit status: 0 done, 1 a model could not be had, was refused or gave a wrong result, 2 wrong usage.`;

function parseCommandLine() {
  const flag = { type: "boolean", default: false };
  const { values, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
      check: flag,
      profile: flag,
      fetch: flag,
      host: { type: "string", default: "node" },
      engines: { type: "string" },
      threads: { type: "string", default: "1" },
      rounds: { type: "string", default: "7" },
      json: flag,
      help: { ...flag, short: "h" },
    },
  });
  const modes = ["check", "profile", "fetch"].filter((mode) => values[mode]);
  if (modes.length > 1) throw new Error(`--${modes[0]} does not go with --${modes[1]}.`);
  if (values.fetch && values.json) throw new Error("--fetch does not go with --json.");
  if (!HOSTS.includes(values.host)) throw new Error(`--host is one of ${HOSTS.join(", ")}, but got "${values.host}".`);
  if (values.profile && values.host !== "node") throw new Error("--profile goes only with --host node.");
  const available = engines.filter(({ portable }) => portable || values.host === "node");
  return {
    host: values.host,
    engines: select("engine", available, values.engines?.split(",") ?? [], (name, term) => name === term),
    help: values.help,
    json: values.json,
    mode: modes[0] ?? "time",
    threads: countOption(values, "threads"),
    rounds: countOption(values, "rounds"),
    models: select("model", models, filters),
  };
}

async function fetchModels(chosen) {
  let status = 0;
  for (const folder of new Set(chosen.map((model) => model.folder))) {
    try {
      console.log(await modelFolder(folder));
    } catch (error) {
      console.error(`FAILED ${folder}: ${error.message}`);
      status = 1;
    }
  }
  return status;
}

async function runZoo({ models: chosen, engines, ...options }) {
  const { host, mode, threads, rounds, json } = options;
  if (mode === "fetch") return fetchModels(chosen);
  const entrants = engines.filter(
    ({ role }) => mode === "time" || role === "subject" || (mode === "check" && role === "artefact"),
  );
  const outcomes = [];
  for (const model of chosen) {
    console.error(`[${outcomes.length + 1}/${chosen.length}] ${model.name}`);
    outcomes.push(await runModel(model, entrants, options));
  }
  return print(buildReport({ ...machine(), host, mode, threads, rounds }, entrants, outcomes), formatReport, json);
}

await runCommand(USAGE, parseCommandLine, runZoo);
