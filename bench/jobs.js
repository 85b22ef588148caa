// Everyday jobs, each beside the plain JavaScript loop that a user would otherwise write.

import { execFileSync } from "node:child_process";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { countOption, host, print, runCommand, select } from "./harness/command.js";
import { formatTable } from "./harness/report.js";
import { checkAgreement, JOBS } from "./jobs/index.js";

/** How many times as fast as its loop each job should be. */
const GOAL = 1.2;

const USAGE = `Usage: node bench/jobs.js [TERM…] [--rounds N] [--json]

Times the jobs whose names contain a term, or all of them, each in a new process. The least time is shown.
It fails if a result differs from the loop's, and marks a job that is not ${GOAL} times as fast.
  --rounds N   calls of each side, in turns (default: 20)
  --json       prints the report as JSON`;

function timed(f) {
  const start = performance.now();
  const result = f();
  return { ms: performance.now() - start, result };
}

async function measure({ setup, tolerance }, rounds) {
  const { tracefuse, loop } = setup();
  const first = timed(tracefuse);
  const times = { firstMs: first.ms, ms: Infinity, loopMs: Infinity };
  try {
    checkAgreement(first.result, loop(), tolerance);
  } catch (error) {
    return { error: error.message };
  }
  for (let round = 0; round < rounds; round++) {
    times.ms = Math.min(times.ms, timed(tracefuse).ms);
    times.loopMs = Math.min(times.loopMs, timed(loop).ms);
    await yieldToEventLoop();
  }
  return times;
}

function measureApart({ name, about }, rounds) {
  const args = [...process.execArgv, fileURLToPath(import.meta.url), "--child", name, "--rounds", String(rounds)];
  return { name, about, ...JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" })) };
}

function format({ node, cpu, jobs, failures }) {
  const rows = jobs.map(({ name, about, firstMs, ms, loopMs }) => [
    `${name}: ${about}`,
    ...[firstMs, ms, loopMs].map((time) => `${time.toFixed(1)} ms`),
    `${(loopMs / ms).toFixed(2)}×${loopMs / ms < GOAL ? " (slow)" : ""}`,
  ]);
  return [
    `Node ${node}, ${cpu}`,
    ...formatTable([["job", "first call", "tracefuse", "loop", "speed-up"], ...rows]),
    ...failures.map(({ name, error }) => `FAILED ${name}: ${error}`),
  ].join("\n");
}

function parse() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      rounds: { type: "string", default: "20" },
      json: { type: "boolean" },
      child: { type: "string" },
      help: { type: "boolean" },
    },
  });
  return { ...values, rounds: countOption(values, "rounds"), jobs: select("job", JOBS, positionals) };
}

await runCommand(USAGE, parse, async ({ jobs, rounds, json, child }) => {
  if (child) {
    const job = JOBS.find(({ name }) => name === child);
    console.log(JSON.stringify(await measure(job, rounds)));
    return 0;
  }
  const results = jobs.map((job) => measureApart(job, rounds));
  const failures = results.filter(({ error }) => error);
  return print({ ...host(), jobs: results.filter(({ error }) => !error), failures }, format, json);
});
