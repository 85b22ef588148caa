import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { report } from "./report.js";
import { suites } from "./suites/index.js";
import { startTargets, TARGETS } from "./targets.js";

const USAGE = `Usage: npm run conformance -- [FILTER…] [--targets A,B]

Runs the reference cases whose name, or whose suite's name, holds one of the filters, or all of them.
The targets are ${TARGETS.join(", ")}. The default is eager, wasm, and webgpu if there is an adapter.`;

function stop(status, message) {
  console.error(message);
  process.exit(status);
}

function readArguments() {
  try {
    const options = { targets: { type: "string" }, help: { type: "boolean" } };
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const targets = values.targets?.split(",");
    const unknown = targets?.find((target) => !TARGETS.includes(target));
    if (unknown !== undefined) throw new Error(`There is no target "${unknown}".`);
    return { filters: positionals, targets, help: values.help };
  } catch (error) {
    return stop(2, `${error.message}\n\n${USAGE}`);
  }
}

function chooseCases(filters) {
  const chosen = suites.map((suite) => {
    if (!existsSync(suite.path))
      stop(1, `${suite.path} is missing. The reference files belong in ../shared/reference, beside the repository.`);
    const wanted = ({ name }) => filters.some((filter) => name.includes(filter) || suite.name.includes(filter));
    return { name: suite.name, cases: suite.load().filter((one) => filters.length === 0 || wanted(one)) };
  });
  return chosen.filter(({ cases }) => cases.length > 0);
}

async function run(cases, target) {
  const outcomes = [];
  for (const { name, check, beyondWebGpu } of cases) {
    const error = await check(target.prepare).catch((thrown) => thrown);
    outcomes.push({ name, error, apart: target.name === "webgpu" ? beyondWebGpu : undefined });
  }
  return outcomes;
}

const { filters, targets: asked, help } = readArguments();
if (help) {
  console.log(USAGE);
  process.exit(0);
}
const chosen = chooseCases(filters);
if (chosen.length === 0) stop(2, `No case matches ${filters.join(" or ")}.`);
const targets = await startTargets(asked).catch((error) => stop(1, error.message));

const results = [];
for (const { name, cases } of chosen) {
  const runs = [];
  for (const target of targets) {
    console.error(`Running ${name}: ${target.name}`);
    runs.push({ target: target.name, outcomes: await run(cases, target) });
  }
  results.push({ name, cases, runs });
}
const { text, failures } = report(results);
// A GPU device can keep the process alive.
process.stdout.write(`${text}\n`, () => process.exit(failures > 0 ? 1 : 0));
