import { bytesPerElement, copyOf, type DType, type TypedArray, viewOf } from "../arrays.ts";
import { TracefuseError } from "../errors.ts";

// The values of GPUBufferUsage, which is not a global in Node.
const MAP_READ = 1;
const COPY_SRC = 4;
const COPY_DST = 8;
const UNIFORM = 64;
const STORAGE = 128;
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
  /** Set until all the work behind its contents is known to have succeeded. After a failure the buffer holds older bytes. */
  filled?: Outcome;
}

/** Makes whatever reads `lease` from now on fail if `outcome` does. */
export function markFilled(lease: Lease, outcome: Outcome | undefined): void {
  lease.filled = outcome;
  outcome?.then((failure) => {
    if (!failure && lease.filled === outcome) lease.filled = undefined;
  });
}

/** The first `length` elements of a buffer, which the host wants. */
export interface Download {
  readonly lease: Lease;
  readonly dtype: DType;
  readonly length: number;
}

/** Waits for a submit, and gives its downloads. It rejects if the device refused any of the work. */
export type Collect = () => Promise<TypedArray[]>;

/** Every element takes at least 32 bits on the GPU. */
const wideDType = (dtype: DType): DType => (bytesPerElement(dtype) < 4 ? "int32" : dtype);

/** The bytes on the GPU of a typed array of `length` entries. */
export const gpuBytes = (dtype: DType, length: number): number => length * bytesPerElement(wideDType(dtype));

/** A device, with a pool of its buffers. WebGPU drops faulty work without throwing, so all work goes through `watch`. */
export class Gpu {
  readonly device: GPUDevice;
  /** The last call that may print. The next waits for it, so that lines come in call order. */
  lastLog: Outcome | undefined;
  /** The most bytes in one buffer. */
  readonly bindingBytes: number;
  readonly #free = new Map<string, Lease[]>();
  readonly #idle = new Set<Lease>();
  #idleBytes = 0;
  /** The end of the work that waits behind a loop or a branch. */
  #backlog: Promise<unknown> | undefined;
  #count = 0;
  #lost: { readonly message: string } | undefined;
  #closed = false;
  #firstGroup: GPUBuffer | undefined;

  constructor(device: GPUDevice) {
    if (typeof device?.createComputePipeline !== "function") {
      throw new TracefuseError("invalid-argument", "The device must be a GPUDevice, from adapter.requestDevice().");
    }
    this.device = device;
    this.bindingBytes = Math.min(device.limits.maxBufferSize, device.limits.maxStorageBufferBindingSize, 2 ** 32);
    device.lost.then((info) => {
      this.#lost = info;
    });
  }

  /** The uniform that tells a divisible dispatch its first workgroup. It holds 0, except while one runs in parts. */
  get firstGroup(): GPUBuffer {
    this.#firstGroup ??= this.device.createBuffer({ size: 16, usage: USAGE.uniform });
    return this.#firstGroup;
  }

  get lost(): boolean {
    return this.#lost !== undefined;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** The failure to report when the device no longer answers. */
  lostFailure(): TracefuseError {
    // A read may fail before `device.lost` settles, and the caller who then starts again must get a new device.
    this.#lost ??= { message: "" };
    const reason = this.#lost.message ? ` (${this.#lost.message.trim()})` : "";
    return new TracefuseError(
      "device-lost",
      `The WebGPU device was lost${reason}, and its tensors with it. Start again with a new one.`,
    );
  }

  /**
   * Runs `work`, and gives what the device reports of it later. `task` completes "The GPU could not …". Any work can be
   * invalid, and `also` is the other kind of error that this work can meet.
   */
  watch(task: string, work: () => void, also?: GPUErrorFilter): Outcome {
    const { device } = this;
    const filters: GPUErrorFilter[] = also ? [also, "validation"] : ["validation"];
    let errors: Promise<GPUError | null>[];
    for (const filter of filters) device.pushErrorScope(filter);
    try {
      work();
    } finally {
      errors = filters.map(() => device.popErrorScope());
    }
    return Promise.all(errors).then(
      ([invalid, other]) => {
        if (this.#lost) return this.lostFailure();
        if (other && also === "out-of-memory")
          return new TracefuseError(also, `The GPU could not ${task}. Dispose of tensors that are no longer needed.`);
        const error = other ?? invalid;
        return error ? new TracefuseError("device-failed", `The GPU could not ${task}: ${error.message}`) : undefined;
      },
      () => this.lostFailure(),
    );
  }

  /**
   * A buffer of at least `wanted` bytes. There are few sizes, so that the pool often has one, and a temporary that grows
   * with each token seldom changes its buffer: powers of two from 1 KiB, and above 1 MiB eight sizes to an octave.
   */
  acquire(wanted: number, usage = USAGE.storage): Lease {
    const octave = Math.floor(Math.log2(wanted));
    return this.#acquire(wanted, usage, 2 ** (octave < 20 ? Math.max(octave, 10) : octave - 3));
  }

  /** A buffer for a weight, which stays too long to be given room to spare. */
  acquireExactly(wanted: number): Lease {
    return this.#acquire(wanted, USAGE.storage, 0);
  }

  #acquire(wanted: number, usage: number, step: number): Lease {
    if (this.#lost) throw this.lostFailure();
    if (wanted > this.bindingBytes) {
      const advice = "Use smaller batches, or a device with a higher maxStorageBufferBindingSize and maxBufferSize.";
      throw new TracefuseError(
        "device-limit",
        `A tensor needs ${wanted} bytes on the GPU, but this device binds at most ${this.bindingBytes}. ${advice}`,
      );
    }
    // A buffer is a whole number of vectors.
    const grain = Math.max(step, 16);
    const bytes = Math.min(Math.ceil(Math.max(wanted, 1) / grain) * grain, this.bindingBytes);
    const key = `${usage} ${bytes}`;
    const reused = this.#free.get(key)?.pop();
    if (reused) {
      this.#idle.delete(reused);
      this.#idleBytes -= bytes;
      reused.filled = reused.made;
      return reused;
    }
    let buffer!: GPUBuffer;
    const create = (): void => {
      buffer = this.device.createBuffer({ size: bytes, usage });
    };
    const made = this.watch(`find room for ${bytes} more bytes`, create, "out-of-memory");
    const lease: Lease = { buffer, age: this.#count++, key, bytes, made };
    markFilled(lease, made);
    made.then((failure) => {
      if (!failure) lease.made = undefined;
      else this.destroy(lease);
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

  /** All work runs in the order in which it was queued, so a buffer can go back as soon as its last use has been. */
  release(lease: Lease): void {
    if (this.#closed) this.destroy(lease);
    if (lease.age < 0) return;
    const free = this.#free.get(lease.key) ?? [];
    free.splice(free.findLastIndex((other) => other.age > lease.age) + 1, 0, lease);
    this.#free.set(lease.key, free);
    this.#idle.add(lease);
    this.#idleBytes += lease.bytes;
    for (const oldest of this.#idle) {
      if (this.#idleBytes <= Math.max(POOL_BYTES, 4 * lease.bytes)) break;
      this.destroy(oldest);
    }
  }

  /** Destroys the pool's buffers, and from now on each buffer that is released. */
  close(): void {
    this.#closed = true;
    this.inOrder(() => this.#firstGroup?.destroy());
    for (const lease of this.#idle) this.destroy(lease);
  }

  /** Frees a buffer once the work that has been queued is done with it. */
  destroy(lease: Lease): void {
    if (lease.age < 0) return;
    if (this.#idle.delete(lease)) {
      this.#idleBytes -= lease.bytes;
      this.#free.set(
        lease.key,
        (this.#free.get(lease.key) ?? []).filter((other) => other !== lease),
      );
    }
    Object.assign(lease, { age: -1 });
    this.inOrder(() => lease.buffer.destroy());
  }

  upload(dtype: DType, data: TypedArray, usage?: number): Lease {
    const lease = this.acquire(gpuBytes(dtype, data.length), usage);
    this.write(lease, dtype, data);
    return lease;
  }

  /** Writes `data` into a buffer, from its element `first` on. */
  write(lease: Lease, dtype: DType, data: TypedArray, first = 0): void {
    if (data.length === 0) return;
    // A write that has to wait takes a copy, since the caller may change the data by then.
    const { buffer, byteOffset, byteLength } =
      wideDType(dtype) === dtype && !this.#backlog ? data : copyOf(wideDType(dtype), data);
    const write = (): void =>
      this.device.queue.writeBuffer(lease.buffer, gpuBytes(dtype, first), buffer, byteOffset, byteLength);
    // In an array, so that later work does not wait for the outcome.
    const queued = this.inOrder(() => [this.watch("upload a tensor", write)]);
    markFilled(lease, firstFailure([lease.filled, Promise.resolve(queued).then(([written]) => written)]));
  }

  /** Submits the commands that `record` encodes, followed by the downloads that it returns. `flush` submits those so far, and gives a new encoder. */
  submit(record: (encoder: GPUCommandEncoder, flush: () => GPUCommandEncoder) => readonly Download[]): Collect {
    const { device } = this;
    let copies: Download[];
    let mapping: Promise<unknown>;
    const submitted = this.watch("run its commands", () => {
      let encoder = device.createCommandEncoder();
      const flush = (): GPUCommandEncoder => {
        device.queue.submit([encoder.finish()]);
        encoder = device.createCommandEncoder();
        return encoder;
      };
      copies = record(encoder, flush).map(({ lease, dtype, length }) => {
        const staging = this.acquire(gpuBytes(dtype, length), USAGE.readback);
        encoder.copyBufferToBuffer(lease.buffer, 0, staging.buffer, 0, gpuBytes(dtype, length));
        return { lease: staging, dtype, length };
      });
      device.queue.submit([encoder.finish()]);
      mapping = Promise.allSettled(copies.map(({ lease }) => lease.buffer.mapAsync(MAP_READ)));
    });
    return async () => {
      await mapping;
      try {
        const failure = await firstFailure([...copies.map(({ lease }) => lease.made), submitted]);
        if (failure) throw failure;
        return copies.map(({ lease: { buffer }, dtype, length }) => {
          if (buffer.mapState !== "mapped") throw this.lostFailure();
          return copyOf(dtype, viewOf(wideDType(dtype), buffer.getMappedRange(), 0, length));
        });
      } finally {
        for (const { lease } of copies) {
          if (lease.buffer.mapState === "mapped") lease.buffer.unmap();
          this.release(lease);
        }
      }
    };
  }

  /** The elements that some buffers hold after the work that has been queued so far. */
  async read(downloads: readonly Download[]): Promise<TypedArray[]> {
    const filled = firstFailure(downloads.map(({ lease }) => lease.filled));
    const collect = await this.inOrder(() => this.submit(() => downloads));
    // A failure of the earlier work is the cause of any failure here, so it takes its place.
    return collect().finally(async () => {
      const failure = await filled;
      if (failure) throw failure;
    });
  }
}

/** The best adapter that `gpu` has. A GPU that is too old for core WebGPU may still have one in compatibility mode. */
export async function requestAdapter(gpu: GPU | undefined, advice: string): Promise<GPUAdapter> {
  const powerPreference = "high-performance";
  const adapter =
    (await gpu?.requestAdapter({ powerPreference })) ??
    (await gpu?.requestAdapter({ powerPreference, featureLevel: "compatibility" }));
  if (adapter) return adapter;
  throw new TracefuseError("no-webgpu", `${gpu ? "WebGPU found no adapter" : "This host has no WebGPU"}. ${advice}`);
}

/** A device with these features and limits, and with buffers as large as `adapter` allows. */
export function requestDevice(
  adapter: GPUAdapter,
  advice: string,
  requiredFeatures: GPUFeatureName[] = [],
  limits?: Record<string, number>,
): Promise<GPUDevice> {
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const requiredLimits = { maxBufferSize, maxStorageBufferBindingSize, ...limits };
  return adapter.requestDevice({ requiredFeatures, requiredLimits }).catch((cause) => {
    throw new TracefuseError("no-webgpu", `The WebGPU adapter gave no device (${cause.message}). ${advice}`);
  });
}
