import { setImmediate as yieldToEventLoop } from "node:timers/promises";

// A batch is long enough to hide the clock, and short enough that most batches miss the machine's interruptions.
const BATCH_SECONDS = 0.005;
const TURN_SECONDS = 0.12;
// V8 optimises in the background, and a wasm function gets its optimised code only on a later call.
const WARM_UP = { seconds: 0.35, batches: 3 };

/**
 * Warms `run` up on `inputs`, taken in rotation, and returns a function that times one turn of batches. If `run` only
 * queues its work, `finish` waits for it, once in each batch.
 */
export async function createTimer(run, inputs, { finish, batchSeconds = BATCH_SECONDS, fewestCalls = 1 } = {}) {
  const first = run(inputs[0]);
  const repeat = first instanceof Promise ? repeatAsync : repeatSync;
  await first;
  await finish?.();

  async function timeBatch(calls) {
    await yieldToEventLoop();
    const cpuStart = process.cpuUsage();
    const start = performance.now();
    await repeat(run, inputs, calls);
    if (finish) await finish();
    const seconds = (performance.now() - start) / 1e3;
    const { user, system } = process.cpuUsage(cpuStart);
    return { calls, seconds, cpuSeconds: (user + system) / 1e6 };
  }

  let callsPerBatch = fewestCalls;
  for (let batches = 0, elapsed = 0; batches < WARM_UP.batches || elapsed < WARM_UP.seconds; batches++) {
    const { calls, seconds } = await timeBatch(callsPerBatch);
    callsPerBatch = Math.max(fewestCalls, Math.min(4 * calls, Math.ceil((calls * batchSeconds) / seconds)));
    elapsed += seconds;
  }

  return async () => {
    const batches = [];
    for (let elapsed = 0; elapsed < TURN_SECONDS; elapsed += batches.at(-1).seconds) {
      batches.push(await timeBatch(callsPerBatch));
    }
    return batches;
  };
}

// Two loops, because an `await` on every call would outweigh the smallest synchronous workloads.
function repeatSync(run, inputs, calls) {
  for (let call = 0; call < calls; call++) run(inputs[call % inputs.length]);
}

async function repeatAsync(run, inputs, calls) {
  for (let call = 0; call < calls; call++) await run(inputs[call % inputs.length]);
}
