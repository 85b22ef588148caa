import { bytesPerElement, copyOf, type DType, type TypedArray, viewOf } from "../arrays.ts";
import { TracefuseError } from "../errors.ts";

// WebGPU reports errors asynchronously, and runs later commands anyway, on whatever bytes their buffers hold. To keep
// those bytes from becoming results, each buffer carries the `Outcome` of the work that filled it, and a read waits for
// that.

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

// The pool keeps this many bytes of free buffers. Beyond that it destroys the oldest.
const POOL_BYTES = 256 * 2 ** 20;

/** The eventual result of queued work. It resolves to an error if the work failed, and never rejects. */
export type Outcome = Promise<TracefuseError | undefined>;

/** Combines `outcomes` into one that resolves to their first failure. Returns `undefined` if none is pending. */
export function firstFailure(outcomes: readonly (Outcome | undefined)[]): Outcome | undefined {
  const pending = [...new Set(outcomes)].filter((outcome) => outcome !== undefined);
  return pending.length > 1 ? Promise.all(pending).then((failures) => failures.find(Boolean)) : pending[0];
}

/** The `id` of a buffer that the pool must not take: it has been destroyed, or belongs to someone else. */
export const NOT_POOLED = -1;

/** A GPU buffer on loan from the pool. */
export interface Lease {
  readonly buffer: GPUBuffer;
  /** The order of creation. The pool hands out the oldest first, so a loop gets the same buffers and reuses its bind groups. */
  readonly id: number;
  /** Its usage and size, by which the pool finds it. */
  readonly key: string;
  readonly bytes: number;
  /** The outcome of allocating it. It is cleared once that has succeeded. */
  allocated?: Outcome;
  /** The outcome of all the work that wrote it. It is cleared once that has succeeded. */
  filled?: Outcome;
}

/** Wraps a buffer that did not come from the pool. */
export const unpooledLease = (buffer: GPUBuffer, bytes: number): Lease => ({ buffer, id: NOT_POOLED, key: "", bytes });

/** Records that `outcome` wrote `lease`, so that later reads of it fail if `outcome` does. */
export function markFilled(lease: Lease, outcome: Outcome | undefined): void {
  lease.filled = outcome;
  outcome?.then((failure) => {
    if (!failure && lease.filled === outcome) lease.filled = undefined;
  });
}

/** A request to read back the first `length` elements of a buffer. */
export interface Download {
  readonly lease: Lease;
  readonly dtype: DType;
  readonly length: number;
}

/** Waits for a submit, and returns its downloads. Rejects if the device refused any of the work. */
export type CollectDownloads = () => Promise<TypedArray[]>;

/** Every element takes at least 32 bits on the GPU. */
const wideDType = (dtype: DType): DType => (bytesPerElement(dtype) < 4 ? "int32" : dtype);

/** The bytes on the GPU of a typed array of `length` entries. */
export const gpuBytes = (dtype: DType, length: number): number => length * bytesPerElement(wideDType(dtype));

/** A device, with a pool of buffers and a queue of work. All work must go through `captureErrors`. */
export class Gpu {
  readonly device: GPUDevice;
  /** The outcome of the last call that may print. The next one waits for it, so that lines appear in call order. */
  lastLog: Outcome | undefined;
  /** The most bytes in one buffer. */
  readonly bindingBytes: number;
  readonly #free = new Map<string, Lease[]>();
  readonly #idle = new Set<Lease>();
  #idleBytes = 0;
  /** The end of the queue, while a loop or a branch is waiting for a value from the GPU and holding up later work. */
  #backlog: Promise<unknown> | undefined;
  #nextId = 0;
  #lostInfo: { readonly message: string } | undefined;
  #closed = false;
  #firstGroup: GPUBuffer | undefined;

  constructor(device: GPUDevice) {
    if (typeof device?.createComputePipeline !== "function") {
      throw new TracefuseError("invalid-argument", "The device must be a GPUDevice, from adapter.requestDevice().");
    }
    this.device = device;
    this.bindingBytes = Math.min(device.limits.maxBufferSize, device.limits.maxStorageBufferBindingSize, 2 ** 32);
    device.lost.then((info) => {
      this.#lostInfo = info;
    });
  }

  /** A uniform with the first workgroup of a dispatch that is split across submits. At all other times it holds 0. */
  get firstGroup(): GPUBuffer {
    this.#firstGroup ??= this.device.createBuffer({ size: 16, usage: USAGE.uniform });
    return this.#firstGroup;
  }

  get lost(): boolean {
    return this.#lostInfo !== undefined;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Marks the device as lost, and returns the error to report. */
  lostFailure(): TracefuseError {
    // A read may fail before `device.lost` resolves. A caller who then starts again must get a new device.
    this.#lostInfo ??= { message: "" };
    const reason = this.#lostInfo.message ? ` (${this.#lostInfo.message.trim()})` : "";
    return new TracefuseError(
      "device-lost",
      `The WebGPU device was lost${reason}, and its tensors with it. Start again with a new one.`,
    );
  }

  /**
   * Runs `work`, and returns the errors that the device reports for it later. `task` completes the message "The GPU
   * could not …". It always captures validation errors, and `also` names one more kind.
   */
  captureErrors(task: string, work: () => void, also?: GPUErrorFilter): Outcome {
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
        if (this.#lostInfo) return this.lostFailure();
        if (other && also === "out-of-memory")
          return new TracefuseError(also, `The GPU could not ${task}. Dispose of tensors that are no longer needed.`);
        const error = other ?? invalid;
        return error ? new TracefuseError("device-failed", `The GPU could not ${task}: ${error.message}`) : undefined;
      },
      () => this.lostFailure(),
    );
  }

  /**
   * Returns a buffer of at least `minBytes`. Sizes are rounded up to powers of two from 1 KiB, and above 1 MiB to eight
   * steps per doubling. So the pool often has a match, and a temporary that grows with each token seldom changes its
   * buffer.
   */
  acquire(minBytes: number, usage = USAGE.storage): Lease {
    const octave = Math.floor(Math.log2(minBytes));
    return this.#acquire(minBytes, usage, 2 ** (octave < 20 ? Math.max(octave, 10) : octave - 3));
  }

  /** Returns a buffer without that rounding, for a weight, which lives too long to waste space. */
  acquireExactly(minBytes: number): Lease {
    return this.#acquire(minBytes, USAGE.storage, 0);
  }

  #acquire(minBytes: number, usage: number, step: number): Lease {
    if (this.#lostInfo) throw this.lostFailure();
    if (minBytes > this.bindingBytes) {
      const advice = "Use smaller batches, or a device with a higher maxStorageBufferBindingSize and maxBufferSize.";
      throw new TracefuseError(
        "device-limit",
        `A tensor needs ${minBytes} bytes on the GPU, but this device binds at most ${this.bindingBytes}. ${advice}`,
      );
    }
    // A buffer is a whole number of vectors.
    const granularity = Math.max(step, 16);
    const bytes = Math.min(Math.ceil(Math.max(minBytes, 1) / granularity) * granularity, this.bindingBytes);
    const key = `${usage} ${bytes}`;
    const reused = this.#free.get(key)?.pop();
    if (reused) {
      this.#idle.delete(reused);
      this.#idleBytes -= bytes;
      reused.filled = reused.allocated;
      return reused;
    }
    let buffer!: GPUBuffer;
    const create = (): void => {
      buffer = this.device.createBuffer({ size: bytes, usage });
    };
    const allocated = this.captureErrors(`find room for ${bytes} more bytes`, create, "out-of-memory");
    const lease: Lease = { buffer, id: this.#nextId++, key, bytes, allocated };
    markFilled(lease, allocated);
    allocated.then((failure) => {
      if (!failure) lease.allocated = undefined;
      else this.destroy(lease);
    });
    return lease;
  }

  /** Runs `task` after everything queued before it. That is immediately, unless earlier work is waiting for the GPU. */
  inOrder<T>(task: () => T | Promise<T>): T | Promise<T> {
    const result = this.#backlog ? this.#backlog.then(task) : task();
    if (!(result instanceof Promise)) return result;
    const clearBacklog = (): void => {
      if (this.#backlog === backlog) this.#backlog = undefined;
    };
    const backlog: Promise<void> = result.then(clearBacklog, clearBacklog);
    this.#backlog = backlog;
    return result;
  }

  /**
   * Returns a buffer to the pool. Work runs in queue order, so this is safe as soon as its last use has been queued.
   */
  release(lease: Lease): void {
    if (this.#closed) this.destroy(lease);
    if (lease.id === NOT_POOLED) return;
    const free = this.#free.get(lease.key) ?? [];
    free.splice(free.findLastIndex((other) => other.id > lease.id) + 1, 0, lease);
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
    if (lease.id === NOT_POOLED) return;
    if (this.#idle.delete(lease)) {
      this.#idleBytes -= lease.bytes;
      this.#free.set(
        lease.key,
        (this.#free.get(lease.key) ?? []).filter((other) => other !== lease),
      );
    }
    Object.assign(lease, { id: NOT_POOLED });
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
    // A deferred write copies the data, since the caller may change it in the meantime.
    const { buffer, byteOffset, byteLength } =
      wideDType(dtype) === dtype && !this.#backlog ? data : copyOf(wideDType(dtype), data);
    const write = (): void =>
      this.device.queue.writeBuffer(lease.buffer, gpuBytes(dtype, first), buffer, byteOffset, byteLength);
    // The outcome is wrapped in an array. Given a promise, `inOrder` would make later work wait for it.
    const queued = this.inOrder(() => [this.captureErrors("upload a tensor", write)]);
    markFilled(lease, firstFailure([lease.filled, Promise.resolve(queued).then(([written]) => written)]));
  }

  /**
   * Submits the commands that `record` encodes, followed by the downloads that it returns. `record` may call `flush` to
   * submit the commands so far and get a new encoder.
   */
  submit(
    record: (encoder: GPUCommandEncoder, flush: () => GPUCommandEncoder) => readonly Download[],
  ): CollectDownloads {
    const { device } = this;
    let copies: Download[];
    let mapping: Promise<unknown>;
    const submitted = this.captureErrors("run its commands", () => {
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
        const failure = await firstFailure([...copies.map(({ lease }) => lease.allocated), submitted]);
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

  /** Reads buffers back, after the work that has been queued so far. */
  async read(downloads: readonly Download[]): Promise<TypedArray[]> {
    const filled = firstFailure(downloads.map(({ lease }) => lease.filled));
    const collect = await this.inOrder(() => this.submit(() => downloads));
    // If the earlier work failed, report that: it is the cause of any failure here.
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
