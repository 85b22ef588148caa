import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import type { PreparedCall } from "../artefact/model.ts";
import { preparedViews } from "../artefact/prepared.ts";
import type { State } from "../artefact/state.ts";
import type { TensorSlot } from "../manifest.ts";
import { type Sizes, shapeOf } from "../sizes.ts";
import type { GpuProgram } from "./program.ts";
import { GpuStateTensor } from "./state.ts";

/** Adds getters that note when the caller takes a view of the state, so that the next run checks all of it for writes. */
function watchState(
  inputs: PreparedCall["inputs"],
  slots: readonly TensorSlot[],
  shared: readonly (GpuStateTensor | undefined)[],
): PreparedCall["inputs"] {
  const watched = { ...inputs };
  for (const [i, tensor] of shared.entries()) {
    if (!tensor) continue;
    const get = (): TypedArray => {
      tensor.exposed = true;
      return tensor.view;
    };
    Object.defineProperty(watched, slots[i].name, { get });
  }
  return Object.freeze(watched);
}

/**
 * Prepares a call on a GPU. Its state stays in the views until it runs, and then on the GPU until `readState` or
 * `reset`.
 */
export function prepareOnGpu(
  program: GpuProgram,
  position: number,
  sizes: Sizes,
  state: State<GpuStateTensor>,
): PreparedCall {
  const { gpu } = program;
  const fn = program.functions[position];
  const lengthOf = (slot: TensorSlot, at: Sizes): number => storedLength(slot.dtype, shapeOf(slot, at));
  const newView = (slot: TensorSlot): TypedArray => new ARRAY_TYPES[slot.dtype](lengthOf(slot, sizes));
  const shared = state.findOrCreate(
    fn,
    sizes,
    (i) => new GpuStateTensor(gpu, fn.inputs[i].name, fn.inputs[i].dtype, newView(fn.inputs[i])),
  );
  const tensors = shared.filter((tensor) => tensor !== undefined);
  const inputs = fn.inputs.map((slot, i) => shared[i]?.view ?? newView(slot));
  const outputs = fn.outputs.map((slot) => inputs[slot.carriesTo ?? -1] ?? newView(slot));
  const { convertNumbers, carries, ...views } = preparedViews(fn, inputs, outputs);
  const downloaded = [...outputs.keys()].filter((output) => fn.outputs[output].carriesTo === undefined);

  async function runWithoutState(): Promise<void> {
    convertNumbers();
    for (const [i, data] of (await program.callAndRead(position, inputs, sizes)).entries()) outputs[i].set(data);
  }

  /** Not `async`: if the run cannot be queued, it must throw at once, before a growing cache counts the run. */
  function run(runSizes = sizes): Promise<void> {
    convertNumbers();
    for (const tensor of tensors) tensor.takeWrites();
    const buffers = inputs.map((view, i) => shared[i]?.lease ?? view);
    const call = program.call(position, buffers, runSizes, downloaded);
    const updates = carries.map(({ input, output }) => shared[input]?.advance(call.outputs[output]));
    for (const output of downloaded) gpu.release(call.outputs[output]);

    return call.outcome.then((failure) => {
      for (const commitOrRollBack of updates) commitOrRollBack?.(failure);
      if (failure) throw failure;
      for (const [i, result] of call.downloads.entries()) outputs[downloaded[i]].set(result);
    });
  }

  async function readState(): Promise<void> {
    for (const tensor of tensors) tensor.takeWrites();
    const onGpu = tensors.flatMap((tensor) => {
      const { lease, dtype, view, changes } = tensor;
      return lease ? { tensor, changes, lease, dtype, length: view.length } : [];
    });
    if (onGpu.length === 0) return;
    const results = await gpu.read(onGpu);
    for (const [i, { tensor, changes }] of onGpu.entries()) {
      // A reset or a run in the meantime has made these values out of date.
      if (tensor.changes !== changes) continue;
      tensor.free();
      tensor.view.set(results[i]);
    }
  }

  if (tensors.length === 0) return { ...views, run: runWithoutState };
  return { ...views, inputs: watchState(views.inputs, fn.inputs, shared), run, readState };
}
