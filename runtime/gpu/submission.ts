import type { DType, TypedArray } from "../arrays.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { Gpu, Lease } from "./device.ts";
import type { BufferKind, BufferPlace, Dispatch, GpuStep } from "./manifest.ts";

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

/** Encodes the steps of one call. Where the next depends on a value, it submits what it has and waits for that. */
export class Submission {
  readonly #gpu: Gpu;
  readonly #table: Table;
  readonly #sizes: Sizes;
  readonly #setUp: SetUp;
  readonly #passFor: PassFor | undefined;
  #encoder!: GPUCommandEncoder;
  #pass!: GPUComputePassEncoder;

  constructor(gpu: Gpu, table: Table, sizes: Sizes, setUp: SetUp, passFor?: PassFor) {
    this.#gpu = gpu;
    this.#table = table;
    this.#sizes = sizes;
    this.#setUp = setUp;
    this.#passFor = passFor;
  }

  /** Gives what collects each of `wanted`: at once, unless it had to wait. */
  run(steps: readonly GpuStep[], wanted: readonly Wanted[]): Collect[] | Promise<Collect[]> {
    const program = this.#encode(steps);
    const resume = (answer: number): IteratorResult<BufferPlace, void> => {
      this.#encoder = this.#gpu.device.createCommandEncoder();
      this.#pass = this.#encoder.beginComputePass();
      return program.next(answer);
    };
    let asked = resume(0);
    if (asked.done) return this.#submit(wanted);
    return (async () => {
      while (!asked.done) {
        const leases = [this.#table[asked.value[0]][asked.value[1]], ...this.#table.status];
        const collects = this.#submit(leases.map((lease) => ({ lease, dtype: "int32", length: 1 })));
        const [[answer], status] = await Promise.all(collects.map((collect) => collect()));
        // After a failed check the state may never meet a loop's condition.
        asked = resume(status?.[0] ? 0 : answer);
      }
      return this.#submit(wanted);
    })();
  }

  #submit(wanted: readonly Wanted[]): Collect[] {
    this.#pass.end();
    const collects = wanted.map(({ lease, dtype, length }) => this.#gpu.download(this.#encoder, lease, dtype, length));
    this.#gpu.device.queue.submit([this.#encoder.finish()]);
    return collects;
  }

  /** Yields the place of each value that it needs. */
  *#encode(steps: readonly GpuStep[]): Generator<BufferPlace, void, number> {
    for (const step of steps) {
      if ("trips" in step) {
        for (let trips = evaluateSize(step.trips, this.#sizes); trips > 0; trips--) yield* this.#encode(step.body);
      } else if ("test" in step) {
        for (yield* this.#encode(step.test); yield step.flag; yield* this.#encode(step.test))
          yield* this.#encode(step.body);
      } else if ("branches" in step) {
        yield* this.#encode(step.branches[Math.max(Math.min(yield step.index, step.branches.length - 1), 0)]);
      } else {
        const count = evaluateSize(step.groups, this.#sizes);
        if (count <= 0) continue;
        const rows = Math.ceil(count / MAX_GROUPS);
        if (this.#passFor) this.#pass = this.#passFor(step, this.#pass, this.#encoder);
        this.#setUp(
          this.#pass,
          step.kernel,
          step.buffers.map(([kind, index]) => this.#table[kind][index].buffer),
        );
        this.#pass.dispatchWorkgroups(Math.ceil(count / rows), rows);
      }
    }
  }
}
