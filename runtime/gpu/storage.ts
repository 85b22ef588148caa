import type { DType, TypedArray } from "../arrays.ts";
import { TracefuseError } from "../errors.ts";
import { Storage } from "../storage.ts";
import { copyRowsOnGpu, type RowCopy } from "./copy-rows.ts";
import { type Gpu, gpuBytes, type Lease, markFilled } from "./device.ts";

export const wordsOf = (dtype: DType, length: number): number => gpuBytes(dtype, length) / 4;

/** A GPU buffer that storages are prefixes of, laid out like wasm's `GrowingBuffer`. An ordinary tensor is one full row. */
export class GpuMemory {
  readonly gpu: Gpu;
  readonly lease: Lease;
  readonly rows: number;
  /** How many elements each row has room for. */
  readonly capacity: number;
  /** How many elements of each row are written. */
  mark: number;
  /** How many storages are prefixes of it, and not disposed. */
  users = 0;
  /** Set once a larger buffer has succeeded it. The pool would keep it for nothing. */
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

  /** One storage fewer is a prefix of it. */
  leave(): void {
    if (--this.users > 0) return;
    if (this.isOutgrown) this.gpu.destroy(this.lease);
    else this.gpu.release(this.lease);
  }
}

/** Gives the buffer of a tensor that is collected back to its pool. It only helps: a buffer is collected by itself too. */
const memoryKeeper = new FinalizationRegistry<GpuMemory>((memory) => memory.leave());

/** A lease of the same buffer that no pool takes. It has its own outcome, so a failed append leaves earlier tensors readable. */
export function borrowedLease(lease: Lease): Lease {
  const borrowed = { ...lease, age: -1 };
  markFilled(borrowed, lease.filled);
  return borrowed;
}

/** The elements of a tensor in a GPU buffer. They may still be on their way. */
export class GpuStorage extends Storage {
  readonly gpu: Gpu;
  #lease!: Lease;
  #memory: GpuMemory | undefined;

  /** It takes `lease` over, unless that is borrowed from a `memory`. */
  constructor(gpu: Gpu, dtype: DType, length: number, lease: Lease, memory = new GpuMemory(gpu, lease, 1, length)) {
    super(dtype, length);
    this.gpu = gpu;
    this.#enter(lease, memory);
  }

  #enter(lease: Lease, memory: GpuMemory): void {
    this.#lease = lease;
    this.#memory = memory;
    memory.users++;
    memoryKeeper.register(this, memory, this);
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

  /** Whether it alone holds its buffer, straight from the pool, so that it can give that away. */
  get ownsLease(): boolean {
    return this.memory.users === 1 && this.memory.lease === this.#lease;
  }

  /** The elements in row-major order, in a new buffer of `gpu`. */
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

  /** The buffer, for other code to read and write. The elements move to one of their own if need be. */
  expose(): GPUBuffer {
    if (!this.ownsLease) {
      const copy = this.copyOn(this.gpu);
      this.dispose();
      this.#enter(copy, new GpuMemory(this.gpu, copy, 1, this.length));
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
    memoryKeeper.unregister(this);
    this.#memory = undefined;
  }

  override dispose(): void {
    this.#memory?.leave();
    this.surrenderLease();
  }
}
