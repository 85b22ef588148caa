import type { Size } from "../manifest.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { CollectDownloads, Download, Gpu, Lease } from "./device.ts";
import { type BufferKind, DISPATCH_WORK, type Dispatch, SUBMIT_WORK } from "./manifest.ts";
import type { GpuStages } from "./stages.ts";

export const MAX_GROUPS = 65535;

/** The contents of the uniform buffer through which kernels read their sizes. */
export const uniformValues = (symbols: readonly Size[], sizes: Sizes): Int32Array<ArrayBuffer> =>
  Int32Array.from(symbols, (symbol) => evaluateSize(symbol, sizes));

/** The buffers of one call. */
export type BufferTable = Record<BufferKind, readonly Lease[]>;

/**
 * Returns the compute pass for a dispatch: the open one, or a new one after ending that. A profiler uses it to time
 * kernels.
 */
export type PassSelector = (
  step: Dispatch,
  pass: GPUComputePassEncoder,
  encoder: GPUCommandEncoder,
) => GPUComputePassEncoder;

/** Sets the pipeline and the bind group of a kernel. */
export type BindKernel = (pass: GPUComputePassEncoder, kernel: number, buffers: readonly GPUBuffer[]) => void;

/** Encodes the dispatches of one call. It splits them into submits that are too short to trip the GPU's watchdog. */
export class Submission {
  readonly table: BufferTable;
  readonly sizes: Sizes;
  /** Set if the function has sizes that depend on data. */
  declare stages: GpuStages | undefined;
  readonly #gpu: Gpu;
  readonly #bindKernel: BindKernel;
  readonly #passFor: PassSelector | undefined;
  #encoder!: GPUCommandEncoder;
  #pass!: GPUComputePassEncoder;
  #nextEncoder!: () => GPUCommandEncoder;
  /** The work that the encoder holds. */
  #work = 0;

  constructor(gpu: Gpu, table: BufferTable, sizes: Sizes, bindKernel: BindKernel, passFor?: PassSelector) {
    this.table = table;
    this.sizes = sizes;
    this.#gpu = gpu;
    this.#bindKernel = bindKernel;
    this.#passFor = passFor;
  }

  dispatch(step: Dispatch): void {
    const count = evaluateSize(step.groups, this.sizes);
    if (count <= 0) return;
    const work = DISPATCH_WORK + evaluateSize(step.work ?? 0, this.sizes);
    if (this.#work > 0 && this.#work + work > SUBMIT_WORK) this.#flush();
    this.#work += work;
    if (!step.divisible || work <= SUBMIT_WORK) return this.#encode(step, count);
    // Keep each part to one row of workgroups. Padding it to a 2-D grid would run some of the next part twice.
    const part = Math.min(Math.ceil(count / Math.ceil(work / SUBMIT_WORK)), MAX_GROUPS);
    for (let first = 0; first < count; first += part) {
      this.#encode(step, Math.min(part, count - first));
      this.#flush();
      const next = first + part < count ? first + part : 0;
      this.#gpu.device.queue.writeBuffer(this.#gpu.firstGroup, 0, Int32Array.of(next));
    }
  }

  #encode(step: Dispatch, count: number): void {
    const rows = Math.ceil(count / MAX_GROUPS);
    const buffers = step.buffers.map(([kind, index]) => this.table[kind][index].buffer);
    if (step.divisible) buffers.push(this.#gpu.firstGroup);
    if (this.#passFor) this.#pass = this.#passFor(step, this.#pass, this.#encoder);
    this.#bindKernel(this.#pass, step.kernel, buffers);
    this.#pass.dispatchWorkgroups(Math.ceil(count / rows), rows);
  }

  #begin(encoder: GPUCommandEncoder): void {
    this.#encoder = encoder;
    this.#pass = encoder.beginComputePass();
    this.#work = 0;
  }

  /** Submits what has been encoded, and goes on without waiting for it. */
  #flush(): void {
    this.#pass.end();
    this.#begin(this.#nextEncoder());
  }

  /** Submits the dispatches that `encode` makes, followed by the downloads that it returns. */
  submit(encode: () => readonly Download[]): CollectDownloads {
    return this.#gpu.submit((encoder, flush) => {
      this.#nextEncoder = flush;
      this.#begin(encoder);
      const downloads = encode();
      this.#pass.end();
      return downloads;
    });
  }
}
