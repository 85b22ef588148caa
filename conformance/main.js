import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { TracefuseError } from "tracefuse";
import { runCommand } from "../bench/harness/command.js";
import { passSettings } from "../dist/compiler/passes/pass.js";
import { readPassList, writePassList } from "./pass-list.js";
import { report } from "./report.js";
import { suites } from "./suites/index.js";
import { startTargets, TARGETS } from "./targets.js";

passSettings.verify = true;

const USAGE = `Usage: npm run conformance -- [SUITE] [FILTER…] [--targets A,B] [--update]

Runs the reference cases whose name holds one of the filters, or that use an ONNX op of that name, or all of them.
The suites are ${suites.map(({ name }) => name).join(", ")}. The start of a name will do.
The targets are ${TARGETS.join(", ")}. The default is eager, wasm, and webgpu if there is an adapter.
ort runs the ONNX cases through tracefuse/ort.
--update adds the cases that newly pass to the list of those that must.`;

/** For a target, the field of a case that gives the reason why a failure there does not count. */
const EXEMPTIONS = { webgpu: "beyondWebGpu", ort: "beyondOrt" };

function stop(status, message) {
  console.error(message);
  process.exit(status);
}

function parseCommandLine() {
  const options = { targets: { type: "string" }, update: { type: "boolean" }, help: { type: "boolean" } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const targets = values.targets?.split(",");
  const unknown = targets?.find((target) => !TARGETS.includes(target));
  if (unknown !== undefined) throw new Error(`There is no target "${unknown}".`);
  return { ...values, filters: positionals, targets };
}

function chooseCases(words) {
  const named = suites.filter(({ name }) => words.length > 0 && name.startsWith(words[0]));
  const filters = words.slice(named.length > 0 ? 1 : 0);
  const wanted = ({ name, ops }) => filters.some((filter) => name.includes(filter) || ops?.includes(filter));
  const chosen = (named.length > 0 ? named : suites).map(({ name, path, load, passList }) => {
    if (!existsSync(path))
      stop(1, `${path} is missing. The reference files belong in ../shared/reference, beside the repository.`);
    const all = load();
    const cases = filters.length === 0 ? all : all.filter(wanted);
    const leftOut = new Set(all.filter((each) => !cases.includes(each)).map((each) => each.name));
    return { name, cases, passList, leftOut };
  });
  return chosen.filter(({ cases }) => cases.length > 0);
}

async function runCases(cases, target) {
  const outcomes = [];
  for (const each of cases) {
    const { name, check, checkThroughOrt, mayBeRefused, beyondScope, disputed } = each;
    if (target.name === "ort" && !checkThroughOrt) continue;
    const error = await (target.name === "ort" ? checkThroughOrt() : check(target.prepare)).catch((thrown) => thrown);
    const refused = mayBeRefused && error instanceof TracefuseError;
    outcomes.push({
      name,
      error,
      refused,
      beyondScope,
      disputed,
      exempt: each[EXEMPTIONS[target.name]],
    });
  }
  return outcomes;
}

/** This only adds to the list. Removing a case accepts a regression, so it is done by hand. */
function addPassing(passList, runs) {
  const passing = runs.flatMap(({ outcomes }) => outcomes.filter(({ error }) => !error).map(({ name }) => name));
  writePassList(passList, [...new Set([...readPassList(passList), ...passing])]);
}

async function main({ filters, targets: asked, update }) {
  const chosen = chooseCases(filters);
  if (chosen.length === 0) stop(2, `No case matches ${filters.join(" or ")}.`);
  const targets = await startTargets(asked).catch((error) => stop(1, error.message));

  const results = [];
  for (const { name, cases, passList, leftOut } of chosen) {
    const runs = [];
    for (const target of targets) {
      console.error(`Running ${name}: ${target.name}`);
      runs.push({ target: target.name, outcomes: await runCases(cases, target) });
    }
    if (passList && update) addPassing(passList, runs);
    const mustPass = passList && new Set([...readPassList(passList)].filter((listed) => !leftOut.has(listed)));
    results.push({ name, cases, runs, mustPass });
  }
  const { text, failures } = report(results);
  // A GPU device can keep the process alive.
  process.stdout.write(`${text}\n`, () => process.exit(failures > 0 ? 1 : 0));
}

await runCommand(USAGE, parseCommandLine, main);
