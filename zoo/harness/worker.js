// The process of one engine for one model. It answers each message from `EngineProcess` with a result or an error.

import { peakBytes } from "../../bench/harness/peak-memory.js";
import { engines } from "../engines/index.js";
import { Runner } from "./runner.js";

const [engineName, optionsText] = process.argv.slice(2);
const loading = engines.find(({ name }) => name === engineName).load();
let runner;

/** The jobs that have been evaluated, by name. A job's inputs cross between the processes only once. */
const jobs = new Map();

const commands = {
  async evaluate(job) {
    runner ??= new Runner(await loading, JSON.parse(optionsText));
    jobs.set(job.name, job);
    const session = await runner.session(job.file);
    const compiledBefore = session.compilations;
    const result = await runner.evaluate(job);
    const compilations = compiledBefore === undefined ? undefined : session.compilations - compiledBefore;
    return { ...result, compilations, firstResultSeconds: runner.firstResultSeconds, peakBytes: peakBytes() };
  },

  time: (name) => runner.time(jobs.get(name)),
};

process.on("message", async ({ command, argument }) => {
  try {
    process.send({ result: await commands[command](argument) });
  } catch (error) {
    process.send({ error: error?.name === "TracefuseError" ? String(error) : (error?.stack ?? String(error)) });
  }
});
