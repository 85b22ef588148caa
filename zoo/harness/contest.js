import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { EngineProcess } from "../../bench/harness/engine-process.js";
import { median } from "../../bench/harness/statistics.js";
import { modelFolder } from "../cache/sources.js";
import * as referenceEngine from "../engines/reference.js";
import { checkResult } from "./check.js";
import { compileArtefact, profileJob } from "./cli.js";
import { Runner } from "./runner.js";

const WORKER = new URL("./worker.js", import.meta.url);

/** After the minimum number of rounds, a row stops once it has taken this long. */
const ROW_SECONDS = 5;
const FEWEST_ROUNDS = 2;

/** Returns the model's jobs, each with its `expected` result, and the function that puts a result into words. */
async function planJobs(model) {
  const reference = new Runner(referenceEngine);
  try {
    const { jobs, describe } = await model.plan(await modelFolder(model.folder), reference);
    const cases = [];
    for (const job of jobs) cases.push({ job, expected: await reference.evaluate(job) });
    return { cases, describe };
  } finally {
    await reference.close();
  }
}

async function startEngine(engine, host, options) {
  if (host === "node") return new EngineProcess(engine, options, WORKER);
  const { HostProcess } = await import("../hosts/process.js");
  return new HostProcess(host, engine, options);
}

/** One engine's attempt at one model. After its first error it does nothing more. */
class Entry {
  /** What goes into the report. */
  outcome;
  #child;
  #times = new Map();

  constructor(engine) {
    this.engine = engine;
    this.outcome = { engine: engine.name, role: engine.role };
  }

  /** Runs and checks every job in a new process. */
  check(model, { cases, describe }, { threads, host }, scratch) {
    return this.#attempt(async () => {
      const isArtefact = this.engine.role === "artefact";
      const { artefact, weightBytes } = isArtefact ? await compileArtefact(cases[0].job.file, scratch, threads) : {};
      this.#child = await startEngine(this.engine, host, { threads, artefact });
      Object.assign(this.outcome, { weightBytes, largestError: 0 });
      for (const { job, expected } of isArtefact ? cases.slice(0, 1) : cases) {
        await this.#child
          .request("evaluate", job)
          .then((result) => this.#record(job, result, checkResult(result, expected, model), describe))
          .catch(failIn(job));
      }
    });
  }

  #record(job, result, error, describe) {
    const { outcome } = this;
    outcome.largestError = Math.max(outcome.largestError, error);
    if (!job.answers) return;
    outcome.answer = describe(result);
    outcome.firstResultSeconds = result.firstResultSeconds;
    outcome.peakBytes = result.peakBytes;
    if (result.tokens) outcome.compilations = result.compilations;
  }

  /** Gives the engine one turn at a job. */
  time(name, { warmUp = false } = {}) {
    return this.#attempt(async () => {
      const times = await this.#child.request("time", name);
      if (!warmUp) this.#times.set(name, [...(this.#times.get(name) ?? []), ...times]);
    });
  }

  seconds(name) {
    return this.outcome.failure || !this.#times.has(name) ? undefined : median(this.#times.get(name));
  }

  close() {
    return this.#child?.close();
  }

  async #attempt(action) {
    if (this.outcome.failure) return;
    try {
      await action();
    } catch (error) {
      this.outcome.failure = error.message;
    }
  }
}

const failIn = (job) => (error) => {
  throw new Error(`${job.name}: ${error.message}`);
};

async function timeRow(name, entries, rounds) {
  for (const entry of entries) await entry.time(name, { warmUp: true });
  const deadline = performance.now() + 1e3 * ROW_SECONDS;
  for (let round = 0; round < rounds && (round < FEWEST_ROUNDS || performance.now() < deadline); round++) {
    for (const entry of entries) await entry.time(name);
  }
  return { name, seconds: Object.fromEntries(entries.map((entry) => [entry.engine.name, entry.seconds(name)])) };
}

/** Checks one model on each engine, then times or profiles its rows. Only one process works at any moment. */
export async function runModel(model, engines, options) {
  const { name, note, tolerance, fourBit } = model;
  const report = { model: name, note, tolerance, fourBit, engines: [], rows: [] };
  const entries = engines.filter(({ role }) => role !== "artefact" || model.artefact).map((each) => new Entry(each));
  const scratch = mkdtempSync(join(tmpdir(), "tracefuse-zoo-"));
  try {
    const plan = await planJobs(model);
    for (const entry of entries) {
      await entry.check(model, plan, options, scratch);
      if (entry.engine.role === "artefact" || options.mode !== "time") await entry.close();
      report.engines.push(entry.outcome);
    }
    const timed = entries.filter(({ engine }) => engine.role !== "artefact");
    for (const { job } of plan.cases.filter(({ job }) => job.timed)) {
      if (options.mode === "time") report.rows.push(await timeRow(job.name, timed, options.rounds));
      if (options.mode === "profile") {
        report.rows.push({ name: job.name, profile: await profileJob(job, scratch, options).catch(failIn(job)) });
      }
    }
  } catch (error) {
    report.failure = error.message;
  } finally {
    for (const entry of entries) await entry.close();
    rmSync(scratch, { recursive: true, force: true });
  }
  return report;
}
