import { createTimer } from "../timer.js";
import { startCounting, watch } from "./counter.js";
import { installDawn } from "./dawn.js";

// A wait for the GPU takes up to a few milliseconds, whatever was queued, so a batch must be much longer.
const BATCH = { batchSeconds: 0.1, fewestCalls: 4 };
// A pool that alternates between two buffers has seen both after this many calls.
const WARM_CALLS = 2;

/** Sets WebGPU up for the engine of this process, and returns the function that makes its trials. */
export async function gpuTrials() {
  const adapter = await installDawn();
  if (!adapter) throw new Error("There is no WebGPU adapter");

  // Each engine asks for its own device, with the features and limits that it likes.
  const devices = [];
  watch(GPUAdapter, "requestDevice", (request) =>
    request.then(
      (device) => devices.push(device),
      () => {},
    ),
  );

  return async (createRunner, calls, checkAll) => {
    const counter = startCounting();
    const trial = await countedTrial(counter, devices, adapter, createRunner, calls, checkAll).finally(counter.stop);
    const { check, counts, run, finish } = trial;
    // A software adapter's times say nothing about a GPU's, so they are never taken.
    return { check, counts, time: adapter.software ? undefined : await createTimer(run, calls, { finish, ...BATCH }) };
  };
}

async function countedTrial(counter, devices, adapter, createRunner, calls, checkAll) {
  let runner = await createRunner();
  if (runner.tune && !adapter.software) {
    await runner.run(calls[0]);
    await runner.read();
    await runner.tune();
    // The process keeps the tuned schedules. A new runner has the initial state, which the check of a training step needs.
    runner = await createRunner();
  }
  const { run, flush, read, toReferenceLayout } = runner;
  async function outputOf(inputs) {
    await run(inputs);
    return read();
  }
  async function finish() {
    flush?.();
    await Promise.all(devices.map(({ queue }) => queue.onSubmittedWorkDone()));
  }
  async function countCall() {
    counter.take();
    await run(calls[0]);
    await finish();
    return counter.take();
  }

  const check = () => checkAll(outputOf, toReferenceLayout);
  await check();
  for (let call = 0; call < WARM_CALLS; call++) await countCall();
  const counts = await countCall();
  if (counts.dispatches === 0 || counts.submits === 0) throw new Error("A warm call gave the GPU no work");
  return { check, counts, run, finish };
}
