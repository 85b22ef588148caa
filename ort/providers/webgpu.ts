import type { Tensor } from "onnxruntime-common";
import { bytesPerElement, type DType, elementCount, type TypedArray, viewOf } from "../../runtime/arrays.ts";
import { checkCounts } from "../../runtime/counts.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { capabilitiesOf, type GpuCapabilities } from "../../runtime/gpu/capabilities.ts";
import { firstFailure, Gpu, gpuBytes, type Lease } from "../../runtime/gpu/device.ts";
import type { GpuProgram } from "../../runtime/gpu/program.ts";
import { GpuSession } from "../../runtime/gpu/session.ts";
import { GpuStorage } from "../../runtime/gpu/storage.ts";
import { shapeOf } from "../../runtime/sizes.ts";
import type { Feed } from "../feeds.ts";
import type { GpuVariantCode, ModelCompiler, Variant } from "../model-compiler.ts";
import { ortData, type TensorClass } from "../tensors.ts";
import { callersLease, gpuTensor } from "./gpu-tensors.ts";
import { checkPreallocated, fillTensor } from "./preallocated.ts";
import type { Call, Destination, Executable, Outputs, Provider } from "./provider.ts";
import { NamedWeights } from "./weights.ts";

/** A buffer that a weight is to be written to. One weight may have several, since narrow elements are widened on the way. */
interface Upload {
  readonly lease: Lease;
  readonly dtype: DType;
  readonly length: number;
}

const isForGpu = (destination: Destination): boolean =>
  (typeof destination === "object" ? destination.location : destination) === "gpu-buffer";

/** A session's own buffers, on a device that other sessions may share. */
export class GpuProvider implements Provider {
  readonly threads = 1;
  readonly isReady = true;
  readonly capabilities: GpuCapabilities;
  readonly #session: GpuSession;
  readonly #gpu: Gpu;
  readonly #Tensor: TensorClass;
  readonly #weights = new NamedWeights<Lease>((lease) => this.#gpu.destroy(lease));

  constructor(device: GPUDevice, Tensor: TensorClass) {
    this.#gpu = new Gpu(device);
    this.#session = new GpuSession(this.#gpu);
    this.capabilities = capabilitiesOf(device);
    this.#Tensor = Tensor;
  }

  async getReady(): Promise<void> {}

  async load(variants: readonly Variant[], compiler: ModelCompiler): Promise<Executable[]> {
    const held = variants.map((): string[] => []);
    const unread = new Map<string, Upload[]>();
    try {
      const programs = variants.map((variant, i) => {
        const code = variant.code as GpuVariantCode;
        return this.#session.load({ ...code, code: code.wgsl, buffers: this.#placeWeights(variant, held[i], unread) });
      });
      await compiler.readWeights([...unread.keys()], (name, offset, piece) => {
        for (const upload of unread.get(name) ?? []) this.#write(upload, offset, piece);
      });
      const written = [...unread.values()].flat().map(({ lease }) => lease.filled);
      const failure = await firstFailure([...programs.map(({ compiled }) => compiled), ...written]);
      if (failure) throw failure;
      return programs.map((program, i) => ({
        run: (call) => this.#run(program, call),
        release: () => this.#weights.release(held[i]),
      }));
    } catch (error) {
      for (const names of held) this.#weights.release(names);
      throw error;
    }
  }

  /** A buffer for each constant of `variant`. Their names are added to `held`, and the new ones to `unread`. */
  #placeWeights({ code, weights }: Variant, held: string[], unread: Map<string, Upload[]>): Lease[] {
    return (code as GpuVariantCode).constants.map(({ dtype, weight, length }) => {
      const { name } = weights[weight];
      const key = `${dtype} ${name}`;
      const buffer = this.#weights.acquire(key, () => {
        const lease = this.#gpu.acquireExactly(gpuBytes(dtype, length));
        unread.set(name, [...(unread.get(name) ?? []), { lease, dtype, length }]);
        return lease;
      });
      held.push(key);
      return buffer;
    });
  }

  #write({ lease, dtype, length }: Upload, offset: number, piece: Uint8Array): void {
    const size = bytesPerElement(dtype);
    const { buffer, byteOffset } = piece.byteOffset % size === 0 ? piece : new Uint8Array(piece);
    const count = Math.min(Math.floor(piece.length / size), length - offset / size);
    if (count > 0) this.#gpu.write(lease, dtype, viewOf(dtype, buffer, byteOffset, count), offset / size);
  }

  #inputOf({ name, dtype, dims, shared, gpuBuffer }: Feed): Lease | TypedArray {
    if (!shared) return callersLease(`The input "${name}"`, gpuBuffer as GPUBuffer, dtype, elementCount(dims));
    const { storage } = shared;
    if (!(storage instanceof GpuStorage)) return storage.view();
    if (storage.gpu.device === this.#gpu.device) return storage.lease;
    throw new TracefuseError("wrong-device", `The input "${name}" is on another device. First await its getData().`);
  }

  async readBack(feeds: readonly Feed[]): Promise<void> {
    for (const feed of feeds) {
      if (!feed.isOnGpu || !feed.isSmall) continue;
      const lease = this.#inputOf(feed) as Lease;
      [feed.downloaded] = await this.#gpu.read([{ lease, dtype: feed.dtype, length: elementCount(feed.dims) }]);
    }
  }

  async #run(program: GpuProgram, { feeds, seed, sizes, outputNames, destinations }: Call): Promise<Outputs> {
    const gpu = this.#gpu;
    const [fn] = program.functions;
    checkCounts(fn, sizes);
    const leaves = feeds.map((feed) => this.#inputOf(feed));
    if (seed) leaves.push(seed.view());
    const inputs = fn.inputs.map(({ leaf }) => leaves[leaf]);
    // A function whose sizes depend on data gives its outputs only as downloads.
    const downloadsAll = Boolean(fn.stages) || destinations.every((each) => each && !isForGpu(each));
    const { outputs, outcome, downloads } = program.call(0, inputs, sizes, downloadsAll);
    const leases: (Lease | undefined)[] = [...outputs];
    try {
      const wanted = [...destinations.keys()].filter(
        (i) => !downloadsAll && destinations[i] && !isForGpu(destinations[i]),
      );
      const lengthOf = (i: number): number => elementCount(shapeOf(fn.outputs[i], sizes));
      const reads = wanted.map((i) => ({ lease: outputs[i], dtype: fn.outputs[i].dtype, length: lengthOf(i) }));
      const [failure, read] = await Promise.all([outcome, reads.length > 0 ? gpu.read(reads) : []]);
      if (failure) throw failure;
      for (const [position, i] of wanted.entries()) downloads[i] = read[position];

      const tensors: Outputs = [];
      for (const [i, slot] of fn.outputs.entries()) {
        const { dtype } = slot;
        const name = outputNames[i];
        const destination = destinations[i];
        const dims = shapeOf(slot, sizes);
        if (isForGpu(destination)) leases[i] ??= gpu.upload(dtype, downloads[i]);
        if (destination === "cpu")
          tensors[i] = new this.#Tensor(dtype as Tensor.Type, ortData(dtype, downloads[i]), dims);
        else if (destination === "gpu-buffer") {
          tensors[i] = gpuTensor(this.#Tensor, new GpuStorage(gpu, dtype, lengthOf(i), leases[i] as Lease), dims);
          leases[i] = undefined;
        } else if (destination) {
          checkPreallocated(name, destination, dtype, dims);
          if (isForGpu(destination)) await this.#copyInto(destination, name, leases[i] as Lease);
          else fillTensor(destination, downloads[i]);
          tensors[i] = destination;
        }
      }
      return tensors;
    } finally {
      for (const lease of leases) if (lease) gpu.release(lease);
    }
  }

  async #copyInto(target: Tensor, name: string, { buffer: source }: Lease): Promise<void> {
    const gpu = this.#gpu;
    const dtype = target.type as DType;
    const { buffer } = callersLease(`The output "${name}"`, target.gpuBuffer as GPUBuffer, dtype, target.size);
    const copy = (encoder: GPUCommandEncoder): [] => {
      encoder.copyBufferToBuffer(source, 0, buffer, 0, gpuBytes(dtype, target.size));
      return [];
    };
    const collect = await gpu.inOrder(() => gpu.submit(copy));
    await collect();
  }

  close(): void {
    this.#session.close();
  }
}
