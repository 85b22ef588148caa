import type { Tensor } from "onnxruntime-common";
import { bytesPerElement, type DType, elementCount, type TypedArray, viewOf } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { capabilitiesOf } from "../../runtime/gpu/capabilities.ts";
import { firstFailure, Gpu, gpuBytes, type Lease } from "../../runtime/gpu/device.ts";
import type { GpuCapabilities } from "../../runtime/gpu/manifest.ts";
import type { GpuProgram } from "../../runtime/gpu/program.ts";
import { GpuSession } from "../../runtime/gpu/session.ts";
import { GpuStorage } from "../../runtime/gpu/storage.ts";
import type { JittedFunction } from "../../runtime/jit/function.ts";
import { callResident, loadStarts, type StartsCode, startsLeavesOnGpu } from "../../runtime/jit/gpu-call.ts";
import type { FunctionManifest, TensorSlot } from "../../runtime/manifest.ts";
import { shapeOf } from "../../runtime/sizes.ts";
import { Storage } from "../../runtime/storage.ts";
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

interface LoadedCode {
  readonly program: GpuProgram;
  readonly starts: StartsCode | undefined;
  readonly findStarts: JittedFunction | undefined;
}

/** The slot that has the type of an output. One that equals an input is not written, and has that input's. */
function slotOfOutput({ inputs, outputs, resident }: FunctionManifest, position: number): TensorSlot {
  const alias = resident?.aliases.find(({ output }) => output === position);
  return alias ? inputs[alias.input] : outputs[position];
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
      return programs.map((program, i) => {
        const { starts } = variants[i].code as GpuVariantCode;
        const loaded = { program, starts, findStarts: starts && loadStarts(starts) };
        return { run: (call) => this.#run(loaded, call), release: () => this.#weights.release(held[i]) };
      });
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

  #storageOf({ name, dtype, dims, shared, gpuBuffer }: Feed): Storage {
    if (!shared) {
      const length = elementCount(dims);
      const lease = callersLease(`The input "${name}"`, gpuBuffer as GPUBuffer, dtype, length);
      const storage = new GpuStorage(this.#gpu, dtype, length, lease);
      storage.expose();
      return storage;
    }
    const { storage } = shared;
    if (!(storage instanceof GpuStorage) || storage.gpu.device === this.#gpu.device) return storage;
    throw new TracefuseError("wrong-device", `The input "${name}" is on another device. First await its getData().`);
  }

  async readBack(feeds: readonly Feed[]): Promise<void> {
    for (const feed of feeds) if (feed.isOnGpu && feed.isSmall) feed.downloaded = await this.#storageOf(feed).read();
  }

  async #run({ program, starts, findStarts }: LoadedCode, call: Call): Promise<Outputs> {
    const { feeds, seed, sizes, destinations } = call;
    const [fn] = program.functions;
    const leavesOf = (): Storage[] => feeds.map((feed) => this.#storageOf(feed)).concat(seed ?? []);
    let leaves = leavesOf();
    const unread = startsLeavesOnGpu(starts, leaves);
    if (unread.length > 0) {
      // A mask on the GPU says where the cache is written, so this run waits for it.
      for (const feed of feeds) feed.snapshot();
      leaves = leavesOf();
      for (const i of unread) leaves[i] = new Storage(leaves[i].dtype, leaves[i].length, await leaves[i].read());
    }
    // A function whose sizes depend on data gives its outputs only as downloads.
    const wanted = [...destinations.keys()].filter((i) => fn.stages || (destinations[i] && !isForGpu(destinations[i])));
    const { results, outcome, downloads } = callResident(
      program,
      leaves,
      sizes,
      findStarts?.call(leaves, sizes),
      wanted,
    );
    try {
      const failure = await outcome;
      if (failure) throw failure;
      const elements = downloads();
      await Promise.all(wanted.map(async (i) => (elements[i] ??= await results[i].read())));
      return await this.#deliver(fn, call, results, elements as TypedArray[]);
    } finally {
      for (const result of results) result?.dispose();
    }
  }

  /** A tensor for each output that has a destination. The results that a tensor takes over are removed from `results`. */
  async #deliver(
    fn: FunctionManifest,
    { sizes, outputNames, destinations }: Call,
    results: (GpuStorage | undefined)[],
    downloads: readonly TypedArray[],
  ): Promise<Outputs> {
    const gpu = this.#gpu;
    const tensors: Outputs = [];
    for (const [i, destination] of destinations.entries()) {
      const slot = slotOfOutput(fn, i);
      const { dtype } = slot;
      const dims = shapeOf(slot, sizes);
      if (isForGpu(destination)) {
        results[i] ??= new GpuStorage(gpu, dtype, elementCount(dims), gpu.upload(dtype, downloads[i]));
      }
      if (destination === "cpu") {
        tensors[i] = new this.#Tensor(dtype as Tensor.Type, ortData(dtype, downloads[i]), dims);
      } else if (destination === "gpu-buffer") {
        tensors[i] = gpuTensor(this.#Tensor, results[i] as GpuStorage, dims);
        results[i] = undefined;
      } else if (destination) {
        checkPreallocated(outputNames[i], destination, dtype, dims);
        if (isForGpu(destination))
          await this.#copyInto(destination, outputNames[i], (results[i] as GpuStorage).expose());
        else fillTensor(destination, downloads[i]);
        tensors[i] = destination;
      }
    }
    return tensors;
  }

  async #copyInto(target: Tensor, name: string, source: GPUBuffer): Promise<void> {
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
