import { bytesPerElement, copyOf, type DType, type TypedArray, viewOf } from "../arrays.ts";
import { TracefuseError } from "../errors.ts";

// The values of GPUBufferUsage, which is not a global in Node.
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [1, 4, 8, 64, 128];
export const USAGE = {
  storage: STORAGE | COPY_SRC | COPY_DST,
  uniform: UNIFORM | COPY_DST,
  readback: MAP_READ | COPY_DST,
};

// Free buffers beyond this are destroyed, the oldest first.
const POOL_BYTES = 256 * 2 ** 20;

/** Work that may yet turn out to have failed. It gives the failure, if any, and never rejects. */
export type Outcome = Promise<TracefuseError | undefined>;

/** The first failure among `outcomes`; `undefined` if there is nothing to wait for. */
export function firstFailure(outcomes: readonly (Outcome | undefined)[]): Outcome | undefined {
  const pending = [...new Set(outcomes)].filter((outcome) => outcome !== undefined);
  return pending.length > 1 ? Promise.all(pending).then((failures) => failures.find(Boolean)) : pending[0];
}

/** A GPU buffer from the pool. */
export interface Lease {
  readonly buffer: GPUBuffer;
  /** Buffers are taken in the order of their age, so that a loop meets the same ones again and its bind groups stay good. */
  readonly age: number;
  readonly key: string;
  readonly bytes: number;
  /** Set until the device is known to have had the memory. */
  made?: Outcome;
}

/** Every element takes at least 32 bits on the GPU. */
const wideDType = (dtype: DType): DType => (bytesPerElement(dtype) < 4 ? "int32" : dtype);

/** The bytes on the GPU of a typed array of `length` entries. */
export const gpuBytes = (dtype: DType, length: number): number => length * bytesPerElement(wideDType(dtype));

/** A device, with a pool of its buffers. */
export class Gpu {
  readonly device: GPUDevice;
  readonly #limit: number;
  readonly #free = new Map<string, Lease[]>();
  readonly #idle = new Set<Lease>();
  #idleBytes = 0;
  /** The end of the work that waits behind a loop or a branch which the host is driving. */
  #backlog: Promise<unknown> | undefined;
  #count = 0;
  #lost: GPUDeviceLostInfo | undefined;

  constructor(device: GPUDevice) {
    if (typeof device?.createComputePipeline !== "function") {
      throw new TracefuseError("invalid-argument", "The device must be a GPUDevice, from adapter.requestDevice().");
    }
    this.device = device;
    this.#limit = Math.min(device.limits.maxBufferSize, device.limits.maxStorageBufferBindingSize, 2 ** 32);
    device.lost.then((info) => {
      this.#lost = info;
    });
  }

  get lost(): boolean {
    return this.#lost !== undefined;
  }

  /** The failure to report when the device no longer answers. */
  lostFailure(): TracefuseError {
    const reason = this.#lost?.message ? ` (${this.#lost.message.trim()})` : "";
    return new TracefuseError(
      "device-lost",
      `The WebGPU device was lost${reason}, and its tensors with it. Start again with a new one.`,
    );
  }

  /** Runs `create`, and gives what the device reports of it later. */
  watch(filters: readonly GPUErrorFilter[], create: () => void, failure: (message: string) => TracefuseError): Outcome {
    for (const filter of filters) this.device.pushErrorScope(filter);
    create();
    const errors = Promise.all(filters.map(() => this.device.popErrorScope()));
    return errors.then(
      (found) => found.map((error) => (error ? failure(error.message) : undefined)).find(Boolean),
      () => this.lostFailure(),
    );
  }

  acquire(wanted: number, usage = USAGE.storage): Lease {
    if (this.#lost) throw this.lostFailure();
    if (wanted > this.#limit) {
      const advice = "Use smaller batches, or a device with a higher maxStorageBufferBindingSize and maxBufferSize.";
      throw new TracefuseError(
        "device-limit",
        `A tensor needs ${wanted} bytes on the GPU, but this device binds at most ${this.#limit}. ${advice}`,
      );
    }
    // Eight sizes to an octave, each a whole number of vectors.
    const grain = Math.max(2 ** (Math.floor(Math.log2(wanted)) - 3), 16);
    const bytes = Math.min(Math.ceil(Math.max(wanted, 1) / grain) * grain, this.#limit);
    const key = `${usage} ${bytes}`;
    const reused = this.#free.get(key)?.pop();
    if (reused) {
      this.#idle.delete(reused);
      this.#idleBytes -= bytes;
      return reused;
    }
    let buffer!: GPUBuffer;
    const create = (): void => {
      buffer = this.device.createBuffer({ size: bytes, usage });
    };
    const made = this.watch(
      ["out-of-memory"],
      create,
      () =>
        new TracefuseError(
          "out-of-memory",
          `The GPU has no room for ${bytes} more bytes. Dispose of tensors that are no longer needed.`,
        ),
    );
    const lease: Lease = { buffer, age: this.#count++, key, bytes, made };
    made.then((failure) => {
      if (!failure) lease.made = undefined;
      else this.#discard(lease);
    });
    return lease;
  }

  /** Runs `task` after all that was queued before it: at once, unless some of that is waiting for the GPU. */
  inOrder<T>(task: () => T | Promise<T>): T | Promise<T> {
    const result = this.#backlog ? this.#backlog.then(task) : task();
    if (!(result instanceof Promise)) return result;
    const settle = (): void => {
      if (this.#backlog === backlog) this.#backlog = undefined;
    };
    const backlog: Promise<void> = result.then(settle, settle);
    this.#backlog = backlog;
    return result;
  }

  /** Work runs in the order in which it was submitted, so a buffer can go back as soon as its last use has been. */
  release(lease: Lease): void {
    this.inOrder(() => this.#return(lease));
  }

  #return(lease: Lease): void {
    if (lease.age < 0) return;
    const free = this.#free.get(lease.key) ?? [];
    free.splice(free.findLastIndex((other) => other.age > lease.age) + 1, 0, lease);
    this.#free.set(lease.key, free);
    this.#idle.add(lease);
    this.#idleBytes += lease.bytes;
    for (const oldest of this.#idle) {
      if (this.#idleBytes <= Math.max(POOL_BYTES, 4 * lease.bytes)) break;
      this.#discard(oldest);
    }
  }

  #discard(lease: Lease): void {
    if (this.#idle.delete(lease)) {
      this.#idleBytes -= lease.bytes;
      this.#free.set(
        lease.key,
        (this.#free.get(lease.key) ?? []).filter((other) => other !== lease),
      );
    }
    Object.assign(lease, { age: -1 }).buffer.destroy();
  }

  upload(dtype: DType, data: TypedArray): Lease {
    const lease = this.acquire(gpuBytes(dtype, data.length));
    const wide = wideDType(dtype) === dtype ? data : copyOf("int32", data);
    if (data.length > 0) this.device.queue.writeBuffer(lease.buffer, 0, wide.buffer, wide.byteOffset, wide.byteLength);
    return lease;
  }

  /** Adds a copy to the host to `encoder`. What it gives collects the elements, once that has been submitted. */
  download(encoder: GPUCommandEncoder, source: Lease, dtype: DType, length: number): () => Promise<TypedArray> {
    const staging = this.acquire(gpuBytes(dtype, length), USAGE.readback);
    const { buffer } = staging;
    encoder.copyBufferToBuffer(source.buffer, 0, buffer, 0, gpuBytes(dtype, length));
    return async () => {
      try {
        await buffer.mapAsync(MAP_READ);
        const data = copyOf(dtype, viewOf(wideDType(dtype), buffer.getMappedRange(), 0, length));
        buffer.unmap();
        this.#return(staging);
        return data;
      } catch {
        throw (await staging.made) ?? this.lostFailure();
      }
    };
  }
}

/** A device of the best adapter that `gpu` has, which allows buffers as large as that adapter can. It has those of `features` that the adapter has. */
export async function requestDevice(
  gpu: GPU | undefined,
  advice: string,
  features: readonly GPUFeatureName[] = [],
): Promise<GPUDevice> {
  const adapter = await gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter)
    throw new TracefuseError("no-webgpu", `${gpu ? "WebGPU found no adapter" : "This host has no WebGPU"}. ${advice}`);
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const requiredFeatures = features.filter((feature) => adapter.features.has(feature));
  return adapter
    .requestDevice({ requiredFeatures, requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } })
    .catch((cause) => {
      throw new TracefuseError("no-webgpu", `The WebGPU adapter gave no device (${cause.message}). ${advice}`);
    });
}
