import type { DType, TypedArray } from "../arrays.ts";
import { TracefuseError } from "../errors.ts";
import { Storage } from "../storage.ts";
import type { Gpu, Lease } from "./device.ts";

/** Gives the buffer of a tensor that is collected back to its pool. It only helps: a buffer is collected by itself too. */
const leaseKeeper = new FinalizationRegistry<{ gpu: Gpu; lease: Lease }>(({ gpu, lease }) => gpu.release(lease));

/** The elements of a tensor in a GPU buffer. They may still be on their way. */
export class GpuStorage extends Storage {
  readonly gpu: Gpu;
  #lease: Lease | undefined;

  constructor(gpu: Gpu, dtype: DType, length: number, lease: Lease) {
    super(dtype, length);
    this.gpu = gpu;
    this.#lease = lease;
    leaseKeeper.register(this, { gpu, lease }, this);
  }

  override get device(): "webgpu" {
    return "webgpu";
  }

  override get disposed(): boolean {
    return !this.#lease;
  }

  /** The buffer of a storage that has not been disposed. */
  get lease(): Lease {
    return this.#lease as Lease;
  }

  override view(): never {
    throw new TracefuseError(
      "wrong-device",
      "This tensor is on the GPU, so its values cannot be read at once. Use await x.read() or await x.toCpu().",
    );
  }

  override async read(): Promise<TypedArray> {
    const [data] = await this.gpu.read([this]);
    return data;
  }

  /** Disposes of this storage, and leaves its buffer to the result that was computed in it. */
  surrenderLease(): void {
    leaseKeeper.unregister(this);
    this.#lease = undefined;
  }

  override dispose(): void {
    if (!this.#lease) return;
    leaseKeeper.unregister(this);
    this.gpu.release(this.#lease);
    this.#lease = undefined;
  }
}
