import type { Size } from "../../manifest.ts";
import type { Sizes } from "../../sizes.ts";
import { type Gpu, type Lease, USAGE, unpooledLease } from "../device.ts";
import type { BufferKind, Dispatch } from "../manifest.ts";
import type { Pipelines } from "../pipelines.ts";
import { type BufferTable, Submission, uniformValues } from "../submission.ts";
import { pause } from "./queue.ts";
import { race } from "./race.ts";

// Times the candidate schedules of one kernel on scratch buffers, so that no call's data is touched.

/** The most memory that timing may take. A kernel that needs more keeps its default. */
const MAX_SCRATCH_BYTES = 256 * 2 ** 20;

/** The candidates of one kernel, at the sizes of a call that ran it. */
export interface Trial {
  /** The dispatches of each. The first is the default. */
  readonly candidates: readonly (readonly Dispatch[])[];
  readonly sizes: Sizes;
  /** The formulas in the function's uniform buffer. */
  readonly symbols: readonly Size[];
  /** The program's weights, which kernels only read. */
  readonly constants: readonly Lease[];
  /** The sizes of the call's buffers, by their kind. */
  readonly bytes: Readonly<Record<string, readonly number[]>>;
}

/** The clock of all measurements. Tests replace it. */
export const tuningClock = { now: (): number => performance.now() };

/** The scratch buffers that stand in for those of a call. They are created outside the pool, and so hold zeros. */
function scratchPlaces({ candidates, bytes }: Trial): { kind: BufferKind; index: number; bytes: number }[] {
  const places = candidates.flat().flatMap(({ buffers }) => buffers.filter(([kind]) => kind !== "constant"));
  const distinct = new Map(places.map((place) => [String(place), place]));
  return [...distinct.values()].map(([kind, index]) => ({ kind, index, bytes: bytes[kind][index] }));
}

/** Compiles a kernel without holding up other work. Returns whether the driver could. */
async function compileInBackground(gpu: Gpu, pipelines: Pipelines, kernel: number): Promise<boolean> {
  if (pipelines.has(kernel)) return true;
  let creation!: Promise<GPUComputePipeline | undefined>;
  const create = (): void => {
    creation = gpu.device.createComputePipelineAsync(pipelines.describe(kernel)).catch(() => undefined);
  };
  const failure = await gpu.captureErrors("compile a kernel", create, "internal");
  const pipeline = await creation;
  if (failure || !pipeline) return false;
  pipelines.add(kernel, pipeline);
  return true;
}

async function pauseOrCancel(isCancelled: () => boolean): Promise<void> {
  await pause();
  if (isCancelled()) throw new Error("The trial was cancelled.");
}

/** Returns the indices of the candidates that the driver can compile. */
async function compileCandidates(
  gpu: Gpu,
  pipelines: Pipelines,
  { candidates }: Trial,
  isCancelled: () => boolean,
): Promise<number[]> {
  const usable: number[] = [];
  for (const [index, dispatches] of candidates.entries()) {
    await pauseOrCancel(isCancelled);
    const compiled = await Promise.all(dispatches.map(({ kernel }) => compileInBackground(gpu, pipelines, kernel)));
    if (compiled.every(Boolean)) usable.push(index);
  }
  return usable;
}

/**
 * Returns the index of the fastest candidate of `trial`, or `undefined` if they cannot be timed. Rejects if the device
 * fails, or once `isCancelled` returns true.
 */
export async function runTrial(
  gpu: Gpu,
  pipelines: Pipelines,
  trial: Trial,
  isCancelled: () => boolean,
): Promise<number | undefined> {
  const { device } = gpu;
  const { candidates, sizes, constants } = trial;
  const places = scratchPlaces(trial);
  if (places.reduce((total, { bytes }) => total + bytes, 0) > MAX_SCRATCH_BYTES) return undefined;

  const usable = await compileCandidates(gpu, pipelines, trial, isCancelled);
  // Without the default there is nothing to compare with.
  if (usable[0] !== 0) return undefined;

  const scratch = { input: [], output: [], slot: [], status: [], sizes: [] } as unknown as Record<BufferKind, Lease[]>;
  const table: BufferTable = { ...scratch, constant: constants };
  function allocate(): void {
    for (const { kind, index, bytes } of places) {
      const buffer = device.createBuffer({ size: bytes, usage: kind === "sizes" ? USAGE.uniform : USAGE.storage });
      scratch[kind][index] = unpooledLease(buffer, bytes);
    }
    for (const { buffer } of scratch.sizes) device.queue.writeBuffer(buffer, 0, uniformValues(trial.symbols, sizes));
  }

  async function time(candidate: number, runs: number): Promise<number> {
    await pauseOrCancel(isCancelled);
    // The program's own work must not count.
    await device.queue.onSubmittedWorkDone();
    const submission = new Submission(gpu, table, sizes, pipelines.bindKernel);
    const collect = submission.submit(() => {
      for (let run = 0; run < runs; run++) for (const step of candidates[usable[candidate]]) submission.dispatch(step);
      return [];
    });
    const start = tuningClock.now();
    const [end] = await Promise.all([device.queue.onSubmittedWorkDone().then(() => tuningClock.now()), collect()]);
    return end - start;
  }

  try {
    await pauseOrCancel(isCancelled);
    const failure = await gpu.captureErrors("find room to time a kernel", allocate, "out-of-memory");
    if (failure) throw failure;
    const winner = await race({ time }, usable.length);
    return winner === undefined ? undefined : usable[winner];
  } finally {
    for (const { kind, index } of places) scratch[kind][index]?.buffer.destroy();
  }
}
