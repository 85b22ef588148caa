import { storedLength, type TypedArray, viewOf } from "../arrays.ts";
import { statusFailure } from "../checks.ts";
import { readLog } from "../log.ts";
import type { Program } from "../session.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import type { Resident, WeightStore } from "../weight-store.ts";
import { PLAIN, type WeightRef } from "../weights.ts";
import { firstFailure, type Gpu, gpuBytes, type Lease, markFilled, type Outcome, USAGE } from "./device.ts";
import { runSteps } from "./flow.ts";
import type { GpuConstant, GpuFunctionManifest, GpuModelManifest } from "./manifest.ts";
import { Pipelines } from "./pipelines.ts";
import { GpuStages } from "./stages.ts";
import { type PassFor, Submission, type Table } from "./submission.ts";
import { ScheduleChooser, typicalKernels } from "./tuning/chooser.ts";

export interface GpuCall {
  /** They are the caller's to release. */
  readonly outputs: readonly Lease[];
  /** Covers the work behind the inputs too. */
  readonly outcome: Outcome;
  /** The elements of the outputs that were asked for. They are there once the call has succeeded. */
  readonly downloads: TypedArray[];
}

/** A compiled WGSL module, and what a session needs to run it. */
export interface GpuCode extends GpuModelManifest {
  readonly code: string;
  /** Weights for the session's store to hold. The program replaces each by the store's own reference. */
  readonly weights?: WeightRef[];
  /** In place of `weights`: a buffer for each constant, which the caller fills and frees. */
  readonly buffers?: readonly Lease[];
}

function uploadWeight(gpu: Gpu, ref: WeightRef, { dtype, length }: GpuConstant): Lease {
  const lease = gpu.acquireExactly(gpuBytes(dtype, length));
  const bytes = ref.layout === PLAIN ? ref.sources[0] : new Uint8Array(ref.bytes);
  if (ref.layout !== PLAIN) ref.write?.(bytes);
  gpu.write(lease, dtype, viewOf(dtype, bytes.buffer, bytes.byteOffset, length));
  return lease;
}

/** The pipelines of a module on one device. */
export class GpuProgram implements Program {
  readonly gpu: Gpu;
  readonly functions: readonly GpuFunctionManifest[];
  /** Set until the device is known to have compiled the shaders. */
  compiled: Outcome | undefined;
  readonly #code: GpuCode;
  readonly #store: WeightStore<Lease>;
  /** One for each constant. */
  readonly #residents: Resident<Lease>[] = [];
  readonly #hasChecks: boolean;
  readonly #pipelines: Pipelines;
  /** Set if a function has kernels with several schedules. */
  readonly #chooser: ScheduleChooser | undefined;

  constructor(gpu: Gpu, store: WeightStore<Lease>, code: GpuCode) {
    this.gpu = gpu;
    this.functions = code.functions;
    this.#code = code;
    this.#hasChecks = code.functions.some(({ checks }) => checks.length > 0);
    this.#store = store;
    if (code.weights?.length) store.releaseAfter(this, this.#residents);
    this.#pipelines = new Pipelines(gpu, code.code);
    let kernels = [...this.#pipelines.sources.keys()];
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: if (code.functions.some(({ choices }) => choices)) {
      this.#chooser = new ScheduleChooser(gpu, this.#pipelines);
      // The other candidates are compiled when a call or a trial first needs them.
      kernels = [...new Set(code.functions.flatMap(typicalKernels))];
    }
    this.#compile(kernels);
  }

  #compile(kernels: readonly number[]): void {
    const compiled = firstFailure([this.compiled, this.#pipelines.compile(kernels)]) as Outcome;
    this.compiled = compiled;
    compiled.then((failure) => {
      if (!failure && this.compiled === compiled) this.compiled = undefined;
    });
  }

  /** The buffers of the constants. Those that are not resident are uploaded. */
  #constants(): readonly Lease[] {
    const { constants, weights = [], buffers } = this.#code;
    if (buffers) return buffers;
    return constants.map((constant, i) => {
      if (this.#residents[i]?.ref) return this.#residents[i].place;
      const ref = weights[constant.weight];
      // Narrow elements are widened on the way, so the dtype decides what the buffer holds.
      const resident = this.#store.acquire(ref, constant.dtype, () => uploadWeight(this.gpu, ref, constant));
      resident.place.filled?.then((failure) => failure && this.#store.forget(resident));
      this.#store.release(this.#residents.splice(i, 1, resident));
      weights[constant.weight] = resident.ref as WeightRef;
      return resident.place;
    });
  }

  release(): void {
    // biome-ignore lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: this.#chooser?.cancel();
    this.#store.release(this.#residents);
  }

  /**
   * Queues a call. It is one submit, unless a loop or a branch has to read its condition back. An input is a buffer, or
   * data to upload for this call alone. The outputs at `download` are read back in that submit: all, if there are stages.
   */
  call(
    position: number,
    inputs: readonly (Lease | TypedArray)[],
    sizes: Sizes,
    download: readonly number[],
    passFor?: PassFor,
  ): GpuCall {
    const { gpu } = this;
    let fn = this.functions[position];
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: if (this.#chooser && fn.choices) {
      const selection = this.#chooser.select(fn, sizes);
      const missing = selection.kernels.filter((kernel) => !this.#pipelines.has(kernel));
      if (missing.length > 0) this.#compile(missing);
      fn = selection.fn;
    }
    const borrowed = new Set<Lease>();
    const borrow = (lease: Lease): Lease => borrowed.add(lease) && lease;
    try {
      const lengths = fn.outputs.map((slot) => storedLength(slot.dtype, shapeOf(slot, sizes)) || 0);
      const values = Int32Array.from(fn.symbols, (symbol) => evaluateSize(symbol, sizes));
      const slot = fn.slots.map((bytes) => borrow(gpu.acquire(evaluateSize(bytes, sizes))));
      const input = inputs.map((given, i) =>
        ArrayBuffer.isView(given) ? borrow(gpu.upload(fn.inputs[i].dtype, given)) : given,
      );
      const length = fn.log?.words ?? 1;
      const table: Table = {
        constant: this.#constants(),
        slot,
        input,
        status: fn.checks.length > 0 ? [borrow(gpu.upload("int32", new Int32Array(length)))] : [],
        sizes: values.length > 0 ? [borrow(gpu.upload("int32", values, USAGE.uniform))] : [],
        output: fn.outputs.map(
          ({ dtype, reuses }, i) => input[reuses ?? -1] ?? borrow(gpu.acquire(gpuBytes(dtype, lengths[i]))),
        ),
      };
      // biome-ignore lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
      OPTIONAL: this.#chooser?.noteCall(this.functions[position], sizes, table);
      const leases = Object.values(table).flat();
      const inherited = firstFailure([this.compiled, ...leases.map((lease) => lease.filled)]);

      const wanted = [
        ...table.status.map((lease) => ({ lease, dtype: "int32" as const, length })),
        ...download.map((i) => ({ lease: table.output[i], dtype: fn.outputs[i].dtype, length: lengths[i] })),
      ];
      const submission = new Submission(gpu, table, sizes, this.#pipelines.setUp, passFor);
      let stagedLeases: Set<Lease> | undefined;
      // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
      OPTIONAL: if (fn.stages) {
        stagedLeases = new Set();
        submission.stages = new GpuStages(gpu, fn, sizes, table, wanted, stagedLeases);
      }
      const drive = () => runSteps(submission, fn, wanted);
      // On the bytes that failed work has left, a loop might never end. So it waits until its inputs are known to be good.
      // So does an update of state in place, which must not follow a run that fails a check and undoes its own.
      const updatesState = fn.outputs.some(({ reuses, carriesTo }) => reuses !== undefined && carriesTo !== undefined);
      const earlierRuns = updatesState && this.#hasChecks ? inputs.map((given) => (given as Lease).filled) : [];
      const awaited = fn.mayNotEnd ? inherited : firstFailure(earlierRuns);
      const submitted = gpu.inOrder(() =>
        awaited ? awaited.then((failure) => (failure ? Promise.reject(failure) : drive())) : drive(),
      );
      const downloads: TypedArray[] = [];
      const earlierLog = fn.log && gpu.lastLog;
      const finish = async (): Outcome => {
        downloads.push(...(await (await submitted)()));
        const [status] = downloads.splice(0, table.status.length);
        await earlierLog;
        // What a call prints of failed inputs is only older bytes.
        if (!status || (await inherited)) return undefined;
        // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
        OPTIONAL: if (fn.log) readLog(fn, status.buffer, 0, sizes);
        return status[0] ? statusFailure(fn.checks, status[0]) : undefined;
      };
      const finished = finish().catch((failure) => failure);
      const outcome = firstFailure([inherited, finished]) as Outcome;
      if (fn.log) gpu.lastLog = outcome;
      // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
      OPTIONAL: if (stagedLeases) {
        const kept = stagedLeases;
        for (const lease of borrowed) kept.add(lease);
        borrowed.clear();
        finished.then(() => {
          for (const lease of kept) gpu.release(lease);
        });
        return { outputs: [], outcome, downloads };
      }
      for (const output of table.output) {
        borrowed.delete(output);
        markFilled(output, outcome);
      }
      return { outputs: table.output, outcome, downloads };
    } finally {
      for (const lease of borrowed) gpu.release(lease);
    }
  }

  /** Uploads `inputs`, runs a function, and gives the elements of its outputs. */
  async callAndRead(position: number, inputs: readonly TypedArray[], sizes: Sizes): Promise<TypedArray[]> {
    const { outputs, outcome, downloads } = this.call(position, inputs, sizes, [
      ...this.functions[position].outputs.keys(),
    ]);
    for (const output of outputs) this.gpu.release(output);
    const failure = await outcome;
    if (failure) throw failure;
    return downloads;
  }
}
