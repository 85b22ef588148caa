// The process of one engine. It answers each message from `EngineProcess` with a result or an error.

import { engines } from "../engines/index.js";
import { workloads } from "../workloads/index.js";
import { checkOutput } from "./check.js";
import { createTimer } from "./timer.js";

const [engineName, optionsText] = process.argv.slice(2);
const engine = engines.find(({ name }) => name === engineName);

/** The open workload, its data, the engine's variants of it, and a trial for each variant that is warmed up. */
let current;

const commands = {
  /** Makes a workload the current one, and gives the names of the engine's variants of it. */
  async open(workloadName) {
    const { programs } = await engine.load();
    const workload = workloads.find(({ name }) => name === workloadName);
    const program = programs[workload.program] ?? {};
    const variants = typeof program === "function" ? { "": program } : program;
    current = { workload, data: workload.create(), variants, trials: new Map() };
    return Object.keys(variants);
  },

  async warmUp(variant) {
    const { data, variants, trials } = current;
    const runner = await variants[variant](data, JSON.parse(optionsText));
    await check(runner);
    trials.set(variant, { runner, time: await createTimer(runner.run, data.calls) });
  },

  time: (variant) => current.trials.get(variant).time(),

  /** By now the code is optimised and its buffers have been reused many times, which a first call cannot show. */
  async recheck(variant) {
    if (!current.workload.stateful) await check(current.trials.get(variant).runner);
  },
};

async function check({ run, toReferenceLayout = (output) => output }) {
  const { workload, data } = current;
  current.expected ??= workload.reference(data);
  for (const [call, inputs] of data.calls.entries()) {
    checkOutput(toReferenceLayout(await run(inputs)), current.expected[call], workload.tolerance);
  }
}

process.on("message", async ({ command, argument }) => {
  try {
    process.send({ result: await commands[command](argument) });
  } catch (error) {
    process.send({ error: error?.stack ?? String(error) });
  }
});
