// The process of one engine. It answers each message from `EngineProcess` with a result or an error.

import { engines } from "../engines/index.js";
import { workloadsFor } from "../workloads/index.js";
import { checkOutput } from "./check.js";
import { createTimer } from "./timer.js";
import { gpuTrials } from "./webgpu/trials.js";

const [engineName, optionsText] = process.argv.slice(2);
const engine = engines.find(({ name }) => name === engineName);
const options = JSON.parse(optionsText);

/**
 * A trial is a runner, checked and warmed up. It has `check()`, `time()` for one turn, and on WebGPU `counts`.
 */
async function wasmTrial(createRunner, calls, checkAll) {
  const { run, toReferenceLayout, partOfReference } = await createRunner();
  const check = () => checkAll(run, toReferenceLayout, partOfReference);
  await check();
  return { check, time: await createTimer(run, calls) };
}

/** Settles once WebGPU is in place, which the peers look for as they load. */
const trialMaker = options.target === "webgpu" ? gpuTrials() : wasmTrial;

/** The open workload, its data, the engine's variants of it, and a trial for each variant that is warmed up. */
let current;

const commands = {
  /** Makes a workload the current one, and returns the names of the engine's variants of it. */
  async open(workloadName) {
    await trialMaker;
    const { programs } = await engine.load(options.target);
    const workload = workloadsFor(options).find(({ name }) => name === workloadName);
    const program = programs[workload.program] ?? {};
    const variants = typeof program === "function" ? { "": program } : program;
    current = { workload, data: workload.create(), variants, trials: new Map() };
    return Object.keys(variants);
  },

  async warmUp(variant) {
    const { data, variants, trials } = current;
    const createTrial = await trialMaker;
    const trial = await createTrial(() => variants[variant](data, options), data.calls, checkAll);
    trials.set(variant, trial);
    return trial.counts;
  },

  time: (variant) => current.trials.get(variant).time(),

  /** By now the code is optimised and its buffers have been reused many times, which a first call cannot show. */
  async recheck(variant) {
    if (!current.workload.stateful) await current.trials.get(variant).check();
  },
};

async function checkAll(outputOf, toReferenceLayout = (output) => output, partOfReference = (expected) => expected) {
  const { workload, data } = current;
  current.expected ??= await workload.reference(data);
  for (const [call, inputs] of data.calls.entries()) {
    checkOutput(toReferenceLayout(await outputOf(inputs)), partOfReference(current.expected[call]), workload.tolerance);
  }
}

process.on("message", async ({ command, argument }) => {
  try {
    process.send({ result: await commands[command](argument) });
  } catch (error) {
    process.send({ error: error?.stack ?? String(error) });
  }
});
