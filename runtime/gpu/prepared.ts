import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import type { PreparedCall } from "../artefact/model.ts";
import { preparedViews } from "../artefact/prepared.ts";
import type { State } from "../artefact/state.ts";
import type { TensorSlot } from "../manifest.ts";
import { type Sizes, shapeOf } from "../sizes.ts";
import { markFilled } from "./device.ts";
import type { GpuProgram } from "./program.ts";
import { GpuStateTensor, type Version } from "./state.ts";

/** A prepared call on a GPU. Its state is in the views until it runs, and then on the GPU until `readState` or `reset`. */
export function prepareOnGpu(
  program: GpuProgram,
  position: number,
  sizes: Sizes,
  state: State<GpuStateTensor>,
): PreparedCall {
  const { gpu } = program;
  const fn = program.functions[position];
  const newView = (slot: TensorSlot): TypedArray =>
    new ARRAY_TYPES[slot.dtype](storedLength(slot.dtype, shapeOf(slot, sizes)));
  const shared = state.join(
    fn,
    sizes,
    (i) => new GpuStateTensor(gpu, fn.inputs[i].name, fn.inputs[i].dtype, newView(fn.inputs[i])),
  );
  const tensors = shared.filter((tensor) => tensor !== undefined);
  const inputs = fn.inputs.map((slot, i) => shared[i]?.view ?? newView(slot));
  const outputs = fn.outputs.map((slot) => inputs[slot.carriesTo ?? -1] ?? newView(slot));
  const { convertNumbers, carries, ...views } = preparedViews(fn, inputs, outputs);
  const passing = [...outputs.keys()].filter((output) => fn.outputs[output].carriesTo === undefined);
  const mayFail = fn.checks.length > 0 || fn.timeLimit !== undefined;
  const updatesInPlace = fn.outputs.some(({ reuses }) => reuses !== undefined);

  async function runWithoutState(): Promise<void> {
    convertNumbers();
    for (const [i, data] of (await program.callAndRead(position, inputs, sizes)).entries()) outputs[i].set(data);
  }

  /** Queues a run on `data`, or on the buffers of `versions` where they have one. */
  async function launch(data: readonly TypedArray[], versions: readonly (Version | undefined)[]): Promise<void> {
    const buffers = data.map((view, i) => versions[i]?.lease ?? view);
    const call = program.call(position, buffers, sizes, false);
    // What is not updated in place is kept for now, since a run that fails leaves the state as it was.
    const updates = carries.map(({ input, output }) => {
      const version = versions[input] as Version;
      const { lease: before, rollbacks } = version;
      version.lease = call.outputs[output];
      return { input, version, before, rollbacks, inPlace: before === version.lease };
    });
    const downloads = gpu.read(
      passing.map((i) => ({ lease: call.outputs[i], dtype: fn.outputs[i].dtype, length: outputs[i].length })),
    );
    for (const output of passing) gpu.release(call.outputs[output]);

    const [failure] = await Promise.all([call.outcome, downloads.catch(() => {})]);
    for (const { input, version, before, rollbacks, inPlace } of updates) {
      // Runs that were queued behind this one fail with it, and only the first puts its buffer back.
      const undoes = failure && version.rollbacks === rollbacks;
      if (!inPlace) {
        const spent = undoes ? version.lease : before;
        if (spent) gpu.release(spent);
        if (undoes) Object.assign(version, { lease: before, rollbacks: rollbacks + 1 });
      } else if (before && undoes && failure.code === "check-failed") {
        // Compiled code leaves its state as it was when a check fails. After any other failure the state is lost.
        markFilled(before, undefined);
      }
      if (!failure && shared[input]?.version === version) shared[input].markStale();
    }
    if (failure) throw failure;
    for (const [i, result] of (await downloads).entries()) outputs[passing[i]].set(result);
  }

  /** The runs that whatever uses the state next must wait for. */
  const barriers = (): Promise<unknown>[] => tensors.flatMap(({ version }) => version.barrier ?? []);

  function run(): Promise<void> {
    convertNumbers();
    for (const tensor of tensors) {
      tensor.takeWrites();
      tensor.runs++;
    }
    const versions = shared.map((tensor) => tensor?.version);
    const earlier = barriers();
    // A run that has to wait takes copies, since the caller may change the views by then.
    const data = earlier.length > 0 ? inputs.map((view, i) => (versions[i]?.lease ? view : view.slice())) : inputs;
    const done = earlier.length > 0 ? Promise.all(earlier).then(() => launch(data, versions)) : launch(data, versions);
    // An update in place cannot be taken back, so none is queued behind a run that may yet fail a check.
    if (earlier.length > 0 || (mayFail && (updatesInPlace || state.users > 1))) {
      for (const { version } of tensors) {
        const lift = (): void => {
          if (version.barrier === done) version.barrier = undefined;
        };
        version.barrier = done;
        done.then(lift, lift);
      }
    }
    return done;
  }

  async function readState(): Promise<void> {
    for (const tensor of tensors) tensor.takeWrites();
    const asked = tensors.map((tensor) => ({ tensor, version: tensor.version, runs: tensor.runs }));
    if (barriers().length > 0) await Promise.allSettled(barriers());
    const onGpu = asked.flatMap(({ tensor, version, runs }) => {
      const lease = tensor.version === version && version.lease;
      return lease ? { tensor, version, runs, lease, dtype: tensor.dtype, length: tensor.view.length } : [];
    });
    const results = await gpu.read(onGpu);
    for (const [i, { tensor, version, runs }] of onGpu.entries()) {
      // A reset, or a run that was asked for in the meantime, has made these values out of date.
      if (tensor.version !== version || tensor.runs !== runs) continue;
      tensor.free();
      tensor.view.set(results[i]);
    }
  }

  if (tensors.length === 0) return { ...views, run: runWithoutState };
  const watched = { ...views.inputs };
  for (const [i, tensor] of shared.entries()) {
    if (!tensor) continue;
    const get = (): TypedArray => {
      tensor.exposed = true;
      return tensor.view;
    };
    Object.defineProperty(watched, fn.inputs[i].name, { get });
  }
  return { ...views, inputs: Object.freeze(watched), run, readState };
}
