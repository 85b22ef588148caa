import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { runCommand } from "../bench/harness/command.js";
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

function wholeNumberOption(values, name, min) {
  const text = values[name];
  if (text === undefined) return undefined;
  if (/^\d{1,9}$/.test(text) && Number(text) >= min) return Number(text);
  throw new Error(`--${name} needs a whole number from ${min} to 999999999, but got "${text}".`);
}

function parseCommandLine() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      count: { type: "string" },
      seed: { type: "string" },
      jobs: { type: "string", default: "1" },
      out: { type: "string", default: "build/fuzz" },
      coverage: { type: "boolean" },
      help: { type: "boolean" },
    },
  });
  const asked = positionals.length > 0 ? positionals : [...Object.keys(USUAL_COUNTS), "parsers"];
  const subjects = asked.flatMap((name) => (name === "parsers" ? Object.keys(PARSERS) : name));
  const unknown = subjects.find((name) => !Object.hasOwn(USUAL_COUNTS, name) && !Object.hasOwn(PARSERS, name));
  if (unknown !== undefined) throw new Error(`There is no subject "${unknown}".`);
  return {
    ...values,
    subjects,
    requiresGpu: positionals.includes("webgpu"),
    seed: wholeNumberOption(values, "seed", 0) ?? Math.floor(Math.random() * 9e8),
    count: wholeNumberOption(values, "count", 1),
    jobs: wholeNumberOption(values, "jobs", 1),
  };
}

/** Prints a failure, and saves its input. */
function reportFailure(subject, { seed, message, input }, out) {
  const folder = join(out, `${subject}-${seed}`);
  rmSync(folder, { recursive: true, force: true });
  for (const [name, content] of Object.entries({ ...input, "failure.txt": `${message}\n` })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  console.log(`FAILED: npm run fuzz -- ${subject} --seed ${seed} --count 1\n${message}\nSaved in ${folder}\n`);
}

/** Fuzzes programs on `target`, or models, and returns the number of failures. */
async function runPrograms(target, { seed, count, jobs, out, coverage }) {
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
      reportFailure(target, { ...result.failure, seed: own }, out);
    }
    if (tally.programs % PROGRESS_EVERY === 0) console.error(summary());
  });
  console.log(summary());
  if (coverage) for (const feature of [...met.keys()].sort()) console.log(`  ${feature}: ${met.get(feature)}`);
  return tally.failed;
}

async function runParser(name, { seed, count, out }) {
  const usual = SECONDS_FOR_A_PARSER * PARSERS[name].count;
  const { accepted, refused, failures } = await fuzzParser(name, { seed, count: count ?? usual });
  for (const failure of failures) reportFailure(name, failure, out);
  console.log(`${name}: inputs from seed ${seed}; ${accepted} accepted, ${refused} refused, ${failures.length} failed`);
  return failures.length;
}

async function runOnGpu(options) {
  const environment = gpuEnvironment();
  if (environment) {
    Object.assign(process.env, environment);
    return runPrograms("webgpu", options);
  }
  const reason = "There is no WebGPU adapter. Installing Chromium provides a software one.";
  console.error(options.requiresGpu ? reason : `Leaving out webgpu. ${reason}`);
  return options.requiresGpu ? 1 : 0;
}

await runCommand(USAGE, parseCommandLine, async (options) => {
  let failures = 0;
  for (const subject of options.subjects) {
    if (subject in PARSERS) failures += await runParser(subject, options);
    else if (subject === "webgpu") failures += await runOnGpu(options);
    else failures += await runPrograms(subject, options);
  }
  return failures > 0 ? 1 : 0;
});
