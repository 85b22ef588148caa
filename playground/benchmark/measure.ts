import { tuneWebGpu } from "../../library/index.ts";
import type { Runner, Setting, Workload } from "./workload.ts";

// The largest difference from wasm's result that rounding explains, as a share of that result's largest element.
const TOLERANCE = 1e-3;
// A wait for the GPU takes up to a few milliseconds, whatever was queued, so a batch of calls must be much longer.
const BATCH = { milliseconds: 100, mostCalls: 4096, samples: 5 };

export interface Measurement {
  /** The largest difference from wasm's result, as a share of that result's largest element. */
  readonly error: number;
  /** The milliseconds of a call. A wrong result gets no time, and a software adapter is not tuned. */
  readonly untuned?: number;
  readonly tuned?: number;
}

/** A NaN is never within the tolerance. */
export const isRight = (error: number): boolean => error <= TOLERANCE;

async function resultOf(runner: Runner): Promise<Float32Array> {
  const result = runner.run();
  return (result.read() as Promise<Float32Array>).finally(() => result.dispose());
}

function relativeError(actual: Float32Array, expected: Float32Array): number {
  let difference = 0;
  let largest = 0;
  for (let i = 0; i < expected.length; i++) {
    difference = Math.max(difference, Math.abs(actual[i] - expected[i]));
    largest = Math.max(largest, Math.abs(expected[i]));
  }
  return difference / largest;
}

/** The median time of a call, over a few batches. A `quick` one is the time of a single call. */
async function timeCall(device: GPUDevice, workload: Workload, runner: Runner, quick: boolean): Promise<number> {
  async function timeBatch(calls: number): Promise<number> {
    const start = performance.now();
    for (let call = 0; call < calls; call++) {
      if (workload.readsEachResult) await resultOf(runner);
      else runner.run().dispose();
    }
    await device.queue.onSubmittedWorkDone();
    return performance.now() - start;
  }
  if (quick) return timeBatch(1);
  let calls = 1;
  while (calls < BATCH.mostCalls && (await timeBatch(calls)) < BATCH.milliseconds) calls *= 2;
  const times: number[] = [];
  while (times.length < BATCH.samples) times.push((await timeBatch(calls)) / calls);
  return times.sort((a, b) => a - b)[BATCH.samples >> 1];
}

async function withRunner<T>(workload: Workload, setting: Setting, use: (runner: Runner) => Promise<T>): Promise<T> {
  const runner = workload.start(setting);
  return use(runner).finally(() => runner.dispose());
}

export async function measure(device: GPUDevice, workload: Workload, isSoftware: boolean): Promise<Measurement> {
  const expected = await withRunner(workload, { target: "wasm" }, resultOf);
  const onGpu = (deterministic: boolean) =>
    withRunner(workload, { target: "webgpu", deterministic }, async (runner) => {
      await resultOf(runner);
      if (!deterministic) await tuneWebGpu();
      const time = await timeCall(device, workload, runner, isSoftware);
      // Checked last, so that it is the timed kernels that are checked, and a device that was lost meanwhile shows.
      return { time, error: relativeError(await resultOf(runner), expected) };
    });
  const untuned = await onGpu(true);
  const tuned = isSoftware ? undefined : await onGpu(false);
  const error = Math.max(untuned.error, tuned?.error ?? 0);
  return isRight(error) ? { error, untuned: untuned.time, tuned: tuned?.time } : { error };
}
