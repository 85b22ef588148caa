import { ARRAY_TYPES, elementCount, type TypedArray } from "../arrays.ts";
import type { FunctionManifest, TensorSlot } from "../manifest.ts";
import { preparedViews } from "../prepared.ts";
import { type Sizes, shapeOf } from "../sizes.ts";
import type { Lease } from "./device.ts";
import type { GpuModule } from "./module.ts";

/** A prepared call. Its carried state is in its views until it runs, and then on the GPU until `readState` or `reset`. */
export function prepareOnGpu(module: GpuModule, fn: FunctionManifest, position: number, sizes: Sizes) {
  const { gpu } = module;
  const allocate = (slot: TensorSlot): TypedArray => new ARRAY_TYPES[slot.dtype](elementCount(shapeOf(slot, sizes)));
  const [inputs, outputs] = [fn.inputs.map(allocate), fn.outputs.map(allocate)];
  const { convertNumbers, carries, reset, ...views } = preparedViews(fn, inputs, outputs);
  /** The buffers of the state, at the positions of their inputs. It is empty while the state is in the views. */
  let state: Lease[] = [];

  function replaceState(next: Lease[]): void {
    for (const lease of state) if (lease) gpu.release(lease);
    state = next;
  }

  /** Downloads each output for which `leases` has a buffer. */
  function download(leases: readonly (Lease | undefined)[]): Promise<(TypedArray | undefined)[]> {
    const encoder = gpu.device.createCommandEncoder();
    const pending = leases.map(
      (lease, i) => lease && gpu.download(encoder, lease, fn.outputs[i].dtype, outputs[i].length),
    );
    gpu.device.queue.submit([encoder.finish()]);
    return Promise.all(pending.map((collect) => collect?.()));
  }

  async function run(): Promise<void> {
    convertNumbers();
    const before = state;
    const stateless = carries.length === 0;
    const given = inputs.map((view, i) => before[i] ?? view);
    const call = module.call(position, given, sizes, stateless);
    const next: Lease[] = [];
    for (const { input, output } of carries) next[input] = call.outputs[output];
    const passing = call.outputs.map((lease) => (next.includes(lease) ? undefined : lease));
    const downloads = stateless ? Promise.all(call.downloads) : download(passing);
    for (const lease of passing) if (lease) gpu.release(lease);
    // What was not updated in place is kept for now, since a run that fails a check leaves the state as it was.
    const spent = before.filter((lease) => !next.includes(lease));
    state = next;

    const [failure, results] = await Promise.all([call.outcome, downloads]);
    if (failure?.code === "check-failed" && state === next) replaceState(before);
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
    ...views,
    run,
    readState,
    reset(): void {
      replaceState([]);
      reset();
    },
  };
}
