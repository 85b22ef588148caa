import { type Gpu, USAGE } from "../../runtime/gpu/device.ts";
import type { Dispatch, GpuStep } from "../../runtime/gpu/manifest.ts";
import type { PassSelector } from "../../runtime/gpu/submission.ts";

/** Runs `call`, and returns the milliseconds of each dispatch that it made. */
export type DispatchClock = (call: (passFor: PassSelector) => Promise<void>) => Promise<[Dispatch, number][]>;

// The largest query set that WebGPU allows.
const SET_SIZE = 4096;
// GPUBufferUsage.QUERY_RESOLVE, which is not a global in Node.
const QUERY_RESOLVE = 512;

async function readTimestamps(gpu: Gpu, set: GPUQuerySet): Promise<BigUint64Array> {
  const resolved = gpu.acquire(8 * SET_SIZE, USAGE.storage | QUERY_RESOLVE);
  const collect = gpu.submit((encoder) => {
    encoder.resolveQuerySet(set, 0, SET_SIZE, resolved.buffer, 0);
    return [{ lease: resolved, dtype: "uint32", length: 2 * SET_SIZE }];
  });
  gpu.release(resolved);
  const [stamps] = await collect();
  return new BigUint64Array(stamps.buffer);
}

/** Puts each dispatch in a pass of its own, whose start and end the GPU stamps. */
export function timestampClock(gpu: Gpu): DispatchClock {
  const sets: GPUQuerySet[] = [];
  return async (call) => {
    const steps: Dispatch[] = [];
    const placeOf = (dispatch: number) => [Math.floor((2 * dispatch) / SET_SIZE), (2 * dispatch) % SET_SIZE];
    await call((step, pass, encoder) => {
      const [set, at] = placeOf(steps.push(step) - 1);
      sets[set] ??= gpu.device.createQuerySet({ type: "timestamp", count: SET_SIZE });
      pass.end();
      return encoder.beginComputePass({
        timestampWrites: { querySet: sets[set], beginningOfPassWriteIndex: at, endOfPassWriteIndex: at + 1 },
      });
    });
    const stamps = await Promise.all(sets.map((set) => readTimestamps(gpu, set)));
    return steps.map((step, i) => {
      const [set, at] = placeOf(i);
      return [step, Math.max(Number(stamps[set][at + 1] - stamps[set][at]), 0) / 1e6];
    });
  };
}

/** `steps` with an empty branch after each dispatch, at which the host waits for the GPU. */
export const withWaits = (steps: readonly GpuStep[]): GpuStep[] =>
  steps.flatMap((step): GpuStep[] => {
    if ("kernel" in step) return [step, { index: step.buffers[0], branches: [[]] }];
    if ("branches" in step) return [{ ...step, branches: step.branches.map(withWaits) }];
    if ("stage" in step) return [step];
    return [{ ...step, ...("test" in step && { test: withWaits(step.test) }), body: withWaits(step.body) }];
  });

/** For steps that are `withWaits`, on a device that has no timestamps. */
export const roundTripClock: DispatchClock = async (call) => {
  const starts: [Dispatch, number][] = [];
  await call((step, pass) => {
    starts.push([step, performance.now()]);
    return pass;
  });
  const end = performance.now();
  return starts.map(([step, start], i) => [step, (starts[i + 1]?.[1] ?? end) - start]);
};
