import { storedLength, type TypedArray, viewOf } from "../arrays.ts";
import { statusFailure } from "../checks.ts";
import { readLog } from "../log.ts";
import type { TensorSlot } from "../manifest.ts";
import type { LoadedProgram } from "../session.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import type { StoredWeight, WeightStore } from "../weight-store.ts";
import { PLAIN, type WeightRef } from "../weights.ts";
import {
  type Download,
  firstFailure,
  type Gpu,
  gpuBytes,
  type Lease,
  markFilled,
  type Outcome,
  USAGE,
} from "./device.ts";
import { runSteps } from "./flow.ts";
import type { GpuConstant, GpuFunctionManifest, GpuModelManifest } from "./manifest.ts";
import { Pipelines } from "./pipelines.ts";
import { GpuStages } from "./stages.ts";
import { type BufferTable, type PassSelector, Submission, uniformValues } from "./submission.ts";
import { ScheduleChooser, typicalKernels, type UntunedChoice } from "./tuning/chooser.ts";

// scripts/build.js drops the statements labelled OPTIONAL from artefacts that do not need them.

export interface GpuCall {
  /** The caller must release them. */
  readonly outputs: readonly Lease[];
  /** Includes the outcome of the work that produced the inputs. */
  readonly outcome: Outcome;
  /** The elements of the outputs that were asked for. They are there once the call has succeeded. */
  readonly downloads: TypedArray[];
}

/** A compiled WGSL module, and what a session needs to run it. */
export interface GpuCode extends GpuModelManifest {
  readonly code: string;
  /** Weights to put in the session's store. The program replaces each entry with the store's own reference. */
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

/** Each input is a buffer, or data to upload for one call. */
type GpuInputs = readonly (Lease | TypedArray)[];

/** It is 0 for an output whose size depends on data. */
const lengthOf = (slot: TensorSlot, sizes: Sizes): number => storedLength(slot.dtype, shapeOf(slot, sizes)) || 0;

/** The status buffer holds the log, if there is one, and otherwise only the status word. */
const statusWords = (fn: GpuFunctionManifest): number => fn.log?.words ?? 1;

/** What a call reads back: its status buffer if it has one, and then the `outputs` with these indices. */
const downloadRequests = (
  fn: GpuFunctionManifest,
  table: BufferTable,
  sizes: Sizes,
  outputs: readonly number[],
): Download[] => [
  ...table.status.map((lease): Download => ({ lease, dtype: "int32", length: statusWords(fn) })),
  ...outputs.map((i) => ({
    lease: table.output[i],
    dtype: fn.outputs[i].dtype,
    length: lengthOf(fn.outputs[i], sizes),
  })),
];

/** The pipelines of a module on one device. */
export class GpuProgram implements LoadedProgram {
  readonly gpu: Gpu;
  readonly functions: readonly GpuFunctionManifest[];
  /** The outcome of compiling the shaders. It is cleared once that has succeeded. */
  compiled: Outcome | undefined;
  readonly #code: GpuCode;
  readonly #store: WeightStore<Lease>;
  /** One for each constant. */
  readonly #weights: StoredWeight<Lease>[] = [];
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
    if (code.weights?.length) store.releaseAfter(this, this.#weights);
    this.#pipelines = new Pipelines(gpu, code.code);
    let kernels = [...this.#pipelines.sources.keys()];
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

  /** Returns the buffers of the constants, after uploading any that are not on the device. */
  #constants(): readonly Lease[] {
    const { constants, weights = [], buffers } = this.#code;
    if (buffers) return buffers;
    return constants.map((constant, i) => {
      if (this.#weights[i]?.ref) return this.#weights[i].place;
      const ref = weights[constant.weight];
      // Narrow elements are widened on the way, so the dtype decides what the buffer holds.
      const stored = this.#store.acquire(constant.dtype, () => uploadWeight(this.gpu, ref, constant), ref);
      stored.place.filled?.then((failure) => failure && this.#store.forget(stored));
      this.#store.release(this.#weights.splice(i, 1, stored));
      weights[constant.weight] = stored.ref as WeightRef;
      return stored.place;
    });
  }

  release(): void {
    OPTIONAL: this.#chooser?.cancel();
    this.#store.release(this.#weights);
  }

  /** Acquires the buffers of a call, and uploads its inputs. Each buffer that is new to the call is added to `borrowed`. */
  #acquireBuffers(fn: GpuFunctionManifest, inputs: GpuInputs, sizes: Sizes, borrowed: Set<Lease>): BufferTable {
    const { gpu } = this;
    const borrow = (lease: Lease): Lease => borrowed.add(lease) && lease;
    const slot = fn.slots.map((bytes) => borrow(gpu.acquire(evaluateSize(bytes, sizes))));
    const input = inputs.map((given, i) =>
      ArrayBuffer.isView(given) ? borrow(gpu.upload(fn.inputs[i].dtype, given)) : given,
    );
    return {
      constant: this.#constants(),
      slot,
      input,
      status: fn.checks.length > 0 ? [borrow(gpu.upload("int32", new Int32Array(statusWords(fn))))] : [],
      sizes:
        fn.symbols.length > 0 ? [borrow(gpu.upload("int32", uniformValues(fn.symbols, sizes), USAGE.uniform))] : [],
      output: fn.outputs.map(
        (output) => input[output.reuses ?? -1] ?? borrow(gpu.acquire(gpuBytes(output.dtype, lengthOf(output, sizes)))),
      ),
    };
  }

  /** The earlier work that must be known to have succeeded before a call of `fn` is submitted. Usually there is none. */
  #prerequisite(fn: GpuFunctionManifest, inputs: GpuInputs, inherited: Outcome | undefined): Outcome | undefined {
    // On the stale bytes that failed work leaves behind, a while loop might never end.
    if (fn.mayNotEnd) return inherited;
    // An in-place update of state must not follow a run that fails a check, since that run rolls its own update back.
    const updatesState = fn.outputs.some(({ reuses, carriesTo }) => reuses !== undefined && carriesTo !== undefined);
    return firstFailure(updatesState && this.#hasChecks ? inputs.map((given) => (given as Lease).filled) : []);
  }

  /**
   * Queues a call. It is one submit, unless a loop or a branch has to read its condition back. The outputs whose indices are
   * in `download` are read back in the same submit. A function with stages must download all of its outputs.
   */
  call(
    position: number,
    inputs: GpuInputs,
    sizes: Sizes,
    download: readonly number[],
    passFor?: PassSelector,
  ): GpuCall {
    const { gpu } = this;
    let fn = this.functions[position];
    let untuned: readonly UntunedChoice[] | undefined;
    OPTIONAL: if (this.#chooser && fn.choices) {
      const selection = this.#chooser.select(fn, sizes);
      const missing = selection.kernels.filter((kernel) => !this.#pipelines.has(kernel));
      if (missing.length > 0) this.#compile(missing);
      fn = selection.fn;
      untuned = selection.untuned;
    }
    let borrowed = new Set<Lease>();
    try {
      const table = this.#acquireBuffers(fn, inputs, sizes, borrowed);
      OPTIONAL: if (untuned) this.#chooser?.queueTrials(untuned, this.functions[position], sizes, table);
      const leases = Object.values(table).flat();
      const inherited = firstFailure([this.compiled, ...leases.map((lease) => lease.filled)]);

      const requests = downloadRequests(fn, table, sizes, download);
      const submission = new Submission(gpu, table, sizes, this.#pipelines.bindKernel, passFor);
      OPTIONAL: if (fn.stages) submission.stages = new GpuStages(gpu, fn, sizes, table, requests, borrowed);
      const submit = () => runSteps(submission, fn, requests);
      const prerequisite = this.#prerequisite(fn, inputs, inherited);
      const submitted = gpu.inOrder(() =>
        prerequisite ? prerequisite.then((failure) => (failure ? Promise.reject(failure) : submit())) : submit(),
      );

      const downloads: TypedArray[] = [];
      const earlierLog = fn.log && gpu.lastLog;
      const finish = async (): Outcome => {
        const collect = await submitted;
        downloads.push(...(await collect()));
        const [status] = downloads.splice(0, table.status.length);
        await earlierLog;
        // If an input has failed, the call ran on stale bytes, so its prints and checks mean nothing.
        if (!status || (await inherited)) return undefined;
        OPTIONAL: if (fn.log) readLog(fn, status.buffer, 0, sizes);
        return status[0] ? statusFailure(fn.checks, status[0]) : undefined;
      };
      const finished = finish().catch((failure) => failure);
      const outcome = firstFailure([inherited, finished]) as Outcome;
      if (fn.log) gpu.lastLog = outcome;

      OPTIONAL: if (fn.stages) {
        // Stages acquire buffers while the call runs, so none may return to the pool until it has finished.
        const inUse = borrowed;
        borrowed = new Set();
        finished.then(() => {
          for (const lease of inUse) gpu.release(lease);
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

  /** Uploads `inputs`, runs a function, and returns the elements of its outputs. */
  async callAndRead(position: number, inputs: readonly TypedArray[], sizes: Sizes): Promise<TypedArray[]> {
    const allOutputs = [...this.functions[position].outputs.keys()];
    const { outputs, outcome, downloads } = this.call(position, inputs, sizes, allOutputs);
    for (const output of outputs) this.gpu.release(output);
    const failure = await outcome;
    if (failure) throw failure;
    return downloads;
  }
}
