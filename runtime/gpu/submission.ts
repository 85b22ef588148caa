import type { DType, TypedArray } from "../arrays.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { Gpu, Lease } from "./device.ts";
import type { BufferKind, Dispatch, GpuStep } from "./manifest.ts";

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

interface Wanted {
  readonly lease: Lease;
  readonly dtype: DType;
  readonly length: number;
}

type Collect = () => Promise<TypedArray>;

/** Runs `steps`, and gives what collects each of `wanted`: at once, unless it had to wait. */
export type Driver = (
  submission: Submission,
  steps: readonly GpuStep[],
  wanted: readonly Wanted[],
) => Collect[] | Promise<Collect[]>;

/** The driver for steps that are all dispatches. */
export const driveDispatches: Driver = (submission, steps, wanted) => {
  for (const step of steps) submission.dispatch(step as Dispatch);
  return submission.submit(wanted);
};

/** Encodes the dispatches of one call. */
export class Submission {
  readonly table: Table;
  readonly sizes: Sizes;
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
    this.begin();
  }

  /** Starts a pass, as is needed again after a submit. */
  begin(): void {
    this.#encoder = this.#gpu.device.createCommandEncoder();
    this.#pass = this.#encoder.beginComputePass();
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

  submit(wanted: readonly Wanted[]): Collect[] {
    this.#pass.end();
    const collects = wanted.map(({ lease, dtype, length }) => this.#gpu.download(this.#encoder, lease, dtype, length));
    this.#gpu.device.queue.submit([this.#encoder.finish()]);
    return collects;
  }
}
