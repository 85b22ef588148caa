import type { DType, TypedArray } from "../arrays.ts";
import { TracefuseError } from "../errors.ts";
import { Storage } from "../storage.ts";
import { copyRowsOnGpu, type RowCopy } from "./copy-rows.ts";
import { type Gpu, gpuBytes, type Lease, markFilled, NOT_POOLED } from "./device.ts";

export const wordsOf = (dtype: DType, length: number): number => gpuBytes(dtype, length) / 4;

/**
 * A GPU buffer shared by storages that are prefixes of it, like a `GrowingBuffer` on wasm. An ordinary tensor is one
 * full row.
 */
export class GpuMemory {
  readonly gpu: Gpu;
  readonly lease: Lease;
  readonly rows: number;
  /** How many elements each row has room for. */
  readonly capacity: number;
  /** The high-water mark: how many elements of each row have been written. */
  mark: number;
  /** How many storages are prefixes of it, and not disposed. */
  users = 0;
  /**
   * Set once a larger buffer has replaced it. It is then destroyed when released, since the pool is unlikely to reuse
   * it.
   */
  isOutgrown = false;
  /** Set if other code has the buffer and may write to it, so that no second storage may share it. */
  isExposed = false;

  constructor(gpu: Gpu, lease: Lease, rows: number, capacity: number) {
    this.gpu = gpu;
    this.lease = lease;
    this.rows = rows;
    this.capacity = capacity;
    this.mark = capacity;
  }

  /** Drops one reference, and frees the buffer with the last. */
  release(): void {
    if (--this.users > 0) return;
    if (this.isOutgrown) this.gpu.destroy(this.lease);
    else this.gpu.release(this.lease);
  }
}

/**
 * Returns the buffer of a garbage-collected tensor to the pool. Nothing depends on this: the buffer would be collected
 * too.
 */
const finalizer = new FinalizationRegistry<GpuMemory>((memory) => memory.release());

/**
 * A second lease of the same buffer, which the pool ignores. It has its own outcome, so a failed append leaves earlier
 * tensors readable.
 */
export function borrowedLease(lease: Lease): Lease {
  const borrowed = { ...lease, id: NOT_POOLED };
  markFilled(borrowed, lease.filled);
  return borrowed;
}

/** The elements of a tensor in a GPU buffer. The work that computes them may not have finished. */
export class GpuStorage extends Storage {
  readonly gpu: Gpu;
  #lease!: Lease;
  #memory: GpuMemory | undefined;

  /** Takes ownership of `lease`, unless that is borrowed from an existing `memory`. */
  constructor(gpu: Gpu, dtype: DType, length: number, lease: Lease, memory = new GpuMemory(gpu, lease, 1, length)) {
    super(dtype, length);
    this.gpu = gpu;
    this.#attach(lease, memory);
  }

  #attach(lease: Lease, memory: GpuMemory): void {
    this.#lease = lease;
    this.#memory = memory;
    memory.users++;
    finalizer.register(this, memory, this);
  }

  override get device(): "webgpu" {
    return "webgpu";
  }

  override get disposed(): boolean {
    return !this.#memory;
  }

  /** The buffer of a storage that has not been disposed. Unless it `isContiguous`, its rows have gaps between them. */
  get lease(): Lease {
    return this.#lease;
  }

  get memory(): GpuMemory {
    return this.#memory as GpuMemory;
  }

  get isContiguous(): boolean {
    const { rows, capacity } = this.memory;
    return rows === 1 || this.length === rows * capacity;
  }

  /** Whether it is the only user of a pooled buffer, and so can donate it. */
  get ownsLease(): boolean {
    return this.memory.users === 1 && this.memory.lease === this.#lease;
  }

  /** Queues a copy of the elements into a new, contiguous buffer of `gpu`. */
  copyOn(gpu: Gpu): Lease {
    const { dtype, memory } = this;
    const rows = this.isContiguous ? 1 : memory.rows;
    const length = wordsOf(dtype, this.length / rows);
    const copy: RowCopy = {
      from: this.#lease,
      fromStride: wordsOf(dtype, memory.capacity),
      to: gpu.acquire(gpuBytes(dtype, this.length)),
      toStride: length,
      length,
      kept: new Array(rows).fill(length),
    };
    copyRowsOnGpu(gpu, [copy]);
    return copy.to;
  }

  /** Returns the buffer for other code to read and write. If it is shared, the elements first move to a new one. */
  expose(): GPUBuffer {
    if (!this.ownsLease) {
      const copy = this.copyOn(this.gpu);
      this.dispose();
      this.#attach(copy, new GpuMemory(this.gpu, copy, 1, this.length));
    }
    this.memory.isExposed = true;
    return this.#lease.buffer;
  }

  /** A second storage for the same elements. Either can be disposed alone. A copy, if one is needed, is queued on `gpu`. */
  alias(gpu: Gpu): GpuStorage {
    const { dtype, length, memory } = this;
    if (memory.isExposed) return new GpuStorage(gpu, dtype, length, this.copyOn(gpu));
    return new GpuStorage(gpu, dtype, length, borrowedLease(this.#lease), memory);
  }

  override view(): never {
    throw new TracefuseError(
      "wrong-device",
      "This tensor is on the GPU, so its values cannot be read at once. Use await x.read() or await x.toCpu().",
    );
  }

  override async read(): Promise<TypedArray> {
    const { gpu, dtype, length } = this;
    const copy = this.isContiguous ? undefined : this.copyOn(gpu);
    const reading = gpu.read([{ lease: copy ?? this.#lease, dtype, length }]);
    if (copy) gpu.release(copy);
    return (await reading)[0];
  }

  /** Disposes of this storage, and leaves its buffer to the result that was computed in it. */
  surrenderLease(): void {
    finalizer.unregister(this);
    this.#memory = undefined;
  }

  override dispose(): void {
    this.#memory?.release();
    this.surrenderLease();
  }
}
