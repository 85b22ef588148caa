import type { TypedArray } from "../arrays.ts";
import type { Carry } from "../artefact/prepared.ts";
import type { FunctionManifest } from "../manifest.ts";
import type { Gpu, Lease } from "./device.ts";
import type { GpuCall } from "./module.ts";

// Only an artefact that has state includes this file, as a script of its own, so it imports nothing but types.

/** A prepared call, and the way to queue it. */
export interface PreparedOnGpu {
  readonly gpu: Gpu;
  readonly fn: FunctionManifest;
  readonly inputs: readonly TypedArray[];
  readonly outputs: readonly TypedArray[];
  readonly carries: readonly Carry[];
  queue(inputs: readonly (Lease | TypedArray)[]): GpuCall;
  zeroViews(): void;
}

/** The methods of a prepared call whose state is in its views until it runs, and then on the GPU until `readState` or `reset`. */
export function carryOnGpu({ gpu, fn, inputs, outputs, carries, queue, zeroViews }: PreparedOnGpu) {
  /** The buffers of the state, at the positions of their inputs. It is empty while the state is in the views. */
  let state: Lease[] = [];
  /** Counts the times that the state was replaced other than by a run. */
  let generation = 0;

  function replaceState(next: Lease[]): void {
    for (const lease of state) if (lease && !next.includes(lease)) gpu.release(lease);
    state = next;
    generation++;
  }

  /** Reads the buffers of the outputs at `positions`. */
  const download = (positions: readonly number[], leaseOf: (output: number) => Lease): Promise<TypedArray[]> =>
    gpu.read(positions.map((i) => ({ lease: leaseOf(i), dtype: fn.outputs[i].dtype, length: outputs[i].length })));

  const carried = carries.map(({ output }) => output);
  const passing = [...outputs.keys()].filter((output) => !carried.includes(output));

  async function run(): Promise<void> {
    const before = state;
    const ownGeneration = generation;
    const call = queue(inputs.map((view, i) => before[i] ?? view));
    const next: Lease[] = [];
    for (const { input, output } of carries) next[input] = call.outputs[output];
    const downloads = download(passing, (output) => call.outputs[output]);
    for (const output of passing) gpu.release(call.outputs[output]);
    // What was not updated in place is kept for now, since a run that fails leaves the state as it was.
    const spent = before.filter((lease) => !next.includes(lease));
    state = next;

    const [failure] = await Promise.all([call.outcome, downloads.catch(() => {})]);
    // Runs that were queued behind this one fail with it. A failed check has undone its updates in place, but after any
    // other failure such state keeps that failure until a reset.
    if (failure && generation === ownGeneration) {
      const undone = failure.code === "check-failed" ? before.filter((lease) => next.includes(lease)) : [];
      for (const lease of undone) lease.filled = undefined;
      replaceState(before);
    } else for (const lease of spent) gpu.release(lease);
    if (failure) throw failure;
    for (const [i, data] of (await downloads).entries()) outputs[passing[i]].set(data);
  }

  async function readState(): Promise<void> {
    const held = state;
    if (held.length === 0) return;
    const results = await download(carried, (output) => held[fn.outputs[output].carriesTo as number]);
    if (state.length === 0) return;
    for (const [i, { input, output }] of carries.entries()) {
      outputs[output].set(results[i]);
      inputs[input].set(results[i]);
    }
    if (state === held) replaceState([]);
  }

  return {
    run,
    readState,
    reset(): void {
      replaceState([]);
      zeroViews();
    },
  };
}
