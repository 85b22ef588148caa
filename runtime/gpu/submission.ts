import { evaluateSize, type Sizes } from "../sizes.ts";
import type { Collect, Download, Gpu, Lease } from "./device.ts";
import type { BufferKind, Dispatch } from "./manifest.ts";
import type { GpuStages } from "./stages.ts";

const MAX_GROUPS = 65535;

/** The buffers of one call. */
export type Table = Record<BufferKind, readonly Lease[]>;

/** Gives the pass that a dispatch goes in: the open one, or a new one that it begins after ending that. */
export type PassFor = (
  step: Dispatch,
  pass: GPUComputePassEncoder,
  encoder: GPUCommandEncoder,
) => GPUComputePassEncoder;

/** Sets the pipeline and the bind group of a kernel. */
export type SetUp = (pass: GPUComputePassEncoder, kernel: number, buffers: readonly GPUBuffer[]) => void;

/** Encodes the dispatches of one call. */
export class Submission {
  readonly table: Table;
  readonly sizes: Sizes;
  /** Set if the function has sizes that depend on data. */
  declare stages: GpuStages | undefined;
  readonly #gpu: Gpu;
  readonly #setUp: SetUp;
  readonly #passFor: PassFor | undefined;
  #encoder!: GPUCommandEncoder;
  #pass!: GPUComputePassEncoder;

  constructor(gpu: Gpu, table: Table, sizes: Sizes, setUp: SetUp, passFor?: PassFor) {
    this.table = table;
    this.sizes = sizes;
    this.#gpu = gpu;
    this.#setUp = setUp;
    this.#passFor = passFor;
  }

  dispatch(step: Dispatch): void {
    const count = evaluateSize(step.groups, this.sizes);
    if (count <= 0) return;
    const rows = Math.ceil(count / MAX_GROUPS);
    if (this.#passFor) this.#pass = this.#passFor(step, this.#pass, this.#encoder);
    this.#setUp(
      this.#pass,
      step.kernel,
      step.buffers.map(([kind, index]) => this.table[kind][index].buffer),
    );
    this.#pass.dispatchWorkgroups(Math.ceil(count / rows), rows);
  }

  /** Submits the dispatches that `encode` makes, followed by the downloads that it returns. */
  submit(encode: () => readonly Download[]): Collect {
    return this.#gpu.submit((encoder) => {
      this.#encoder = encoder;
      this.#pass = encoder.beginComputePass();
      const wanted = encode();
      this.#pass.end();
      return wanted;
    });
  }
}
