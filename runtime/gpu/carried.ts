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

  function replaceState(next: Lease[]): void {
    for (const lease of state) if (lease) gpu.release(lease);
    state = next;
  }

  /** Downloads each output for which `leases` has a buffer. */
  async function download(leases: readonly (Lease | undefined)[]): Promise<(TypedArray | undefined)[]> {
    const pending = await gpu.inOrder(() => {
      const encoder = gpu.device.createCommandEncoder();
      const copies = leases.map(
        (lease, i) => lease && gpu.download(encoder, lease, fn.outputs[i].dtype, outputs[i].length),
      );
      gpu.device.queue.submit([encoder.finish()]);
      return copies;
    });
    return Promise.all(pending.map((collect) => collect?.()));
  }

  async function run(): Promise<void> {
    const before = state;
    const call = queue(inputs.map((view, i) => before[i] ?? view));
    const next: Lease[] = [];
    for (const { input, output } of carries) next[input] = call.outputs[output];
    const passing = call.outputs.map((lease) => (next.includes(lease) ? undefined : lease));
    const downloads = download(passing);
    for (const lease of passing) if (lease) gpu.release(lease);
    // What was not updated in place is kept for now, since a run that fails a check leaves the state as it was.
    const spent = before.filter((lease) => !next.includes(lease));
    state = next;

    const [failure, results] = await Promise.all([call.outcome, downloads]);
    if ((failure?.code === "check-failed" || failure?.code === "timeout") && state === next) replaceState(before);
    else for (const lease of spent) gpu.release(lease);
    if (failure) throw failure;
    for (const [i, data] of results.entries()) if (data) outputs[i].set(data);
  }

  async function readState(): Promise<void> {
    const held = state;
    if (held.length === 0) return;
    const results = await download(fn.outputs.map(({ carriesTo = -1 }) => held[carriesTo]));
    if (state.length === 0) return;
    for (const { input, output } of carries) {
      outputs[output].set(results[output] as TypedArray);
      inputs[input].set(outputs[output]);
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
