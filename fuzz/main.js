import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { gpuEnvironment } from "../test/support/gpu.js";
import { fuzzPrograms } from "./programs/campaign.js";

// The parsers include those of the command line, which needs Node. Deno is here for its WebGPU.
const { fuzzParser, PARSERS } = globalThis.Deno ? { PARSERS: {} } : await import("./parsers/index.js");

const USUAL_COUNTS = { wasm: 2000, webgpu: 100, models: 500 };
const SECONDS_FOR_A_PARSER = 3;
const PROGRESS_EVERY = 5000;

const USAGE = `Usage: npm run fuzz -- [SUBJECT…] [--count N] [--seed N] [--jobs N] [--out DIR] [--coverage]

A subject is wasm or webgpu, for random programs on that target; models, for random ONNX graphs with dynamic axes;
or parsers, or one of them, for mutated inputs:
${Object.keys(PARSERS).join(", ")}. The default is all.

--count     how many of each; by default ${USUAL_COUNTS.wasm} on wasm, ${USUAL_COUNTS.webgpu} on WebGPU, ${USUAL_COUNTS.models} models, and a few seconds' worth for a parser
--seed      the first seed; a random one by default
--jobs      how many processes check programs; 1 by default
--out       where failures are saved; build/fuzz by default
--coverage  lists how many programs had each op, dtype and kind of step`;

function stop(status, message) {
  console.error(message);
  process.exit(status);
}

function readArguments() {
  const text = { type: "string" };
  const flag = { type: "boolean" };
  const options = { count: text, seed: text, jobs: text, out: text, coverage: flag, help: flag };
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const whole = (name, least) => {
      if (values[name] === undefined) return undefined;
      if (/^\d{1,9}$/.test(values[name]) && Number(values[name]) >= least) return Number(values[name]);
      throw new Error(`--${name} needs a whole number from ${least} to 999999999, but got "${values[name]}".`);
    };
    const asked = positionals.length > 0 ? positionals : [...Object.keys(USUAL_COUNTS), "parsers"];
    const subjects = asked.flatMap((name) => (name === "parsers" ? Object.keys(PARSERS) : name));
    const unknown = subjects.find((name) => !Object.keys({ ...USUAL_COUNTS, ...PARSERS }).includes(name));
    if (unknown !== undefined) throw new Error(`There is no subject "${unknown}".`);
    const seed = whole("seed", 0) ?? Math.floor(Math.random() * 9e8);
    return {
      out: "build/fuzz",
      ...values,
      subjects,
      positionals,
      seed,
      count: whole("count", 1),
      jobs: whole("jobs", 1) ?? 1,
    };
  } catch (error) {
    return stop(2, `${error.message}\n\n${USAGE}`);
  }
}

const { subjects, positionals, seed, count, jobs, out, coverage, help } = readArguments();
if (help) {
  console.log(USAGE);
  process.exit(0);
}

/** Prints a failure, and saves its input. */
function report(subject, { seed, message, input }) {
  process.exitCode = 1;
  const folder = join(out, `${subject}-${seed}`);
  rmSync(folder, { recursive: true, force: true });
  for (const [name, content] of Object.entries({ ...input, "failure.txt": `${message}\n` })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  console.log(`FAILED: npm run fuzz -- ${subject} --seed ${seed} --count 1\n${message}\nSaved in ${folder}\n`);
}

async function runPrograms(target) {
  const tally = { programs: 0, exact: 0, calls: 0, failed: 0 };
  const met = new Map();
  const summary = () =>
    target === "models"
      ? `models: ${tally.programs} from seed ${seed}; ${tally.calls} calls agree, ${tally.failed} failed`
      : `${target}: ${tally.programs} programs from seed ${seed}; ${tally.exact} agree exactly, ` +
        `${tally.programs - tally.exact - tally.failed} within rounding, ${tally.failed} failed`;
  await fuzzPrograms(target, { seed, count: count ?? USUAL_COUNTS[target], jobs }, (result, own) => {
    tally.programs++;
    if (result.exact) tally.exact++;
    tally.calls += result.calls ?? 0;
    for (const feature of result.features ?? []) met.set(feature, (met.get(feature) ?? 0) + 1);
    if (result.failure) {
      tally.failed++;
      report(target, { ...result.failure, seed: own });
    }
    if (tally.programs % PROGRESS_EVERY === 0) console.error(summary());
  });
  console.log(summary());
  if (coverage) for (const feature of [...met.keys()].sort()) console.log(`  ${feature}: ${met.get(feature)}`);
}

async function runParser(name) {
  const usual = SECONDS_FOR_A_PARSER * PARSERS[name].count;
  const { accepted, refused, failures } = await fuzzParser(name, { seed, count: count ?? usual });
  for (const failure of failures) report(name, failure);
  console.log(`${name}: inputs from seed ${seed}; ${accepted} accepted, ${refused} refused, ${failures.length} failed`);
}

function hasAdapter() {
  const environment = gpuEnvironment();
  const reason = "There is no WebGPU adapter. Installing Chromium provides a software one.";
  if (!environment && positionals.includes("webgpu")) stop(1, reason);
  if (!environment) console.error(`Leaving out webgpu. ${reason}`);
  return environment && Object.assign(process.env, environment);
}

for (const subject of subjects) {
  if (subject in PARSERS) await runParser(subject);
  else if (subject !== "webgpu" || hasAdapter()) await runPrograms(subject);
}
