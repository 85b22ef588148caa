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
import type { StoredWeight } from "../../runtime/weight-store.ts";
import type { Feed } from "../feeds.ts";
import type { CompiledVariant, GpuVariantCode, ModelCompiler } from "../model-compiler.ts";
import { ortData, type TensorClass } from "../tensors.ts";
import { callersLease, gpuTensor } from "./gpu-tensors.ts";
import { checkPreallocated, fillTensor } from "./preallocated.ts";
import type { Destination, Outputs, Provider, RunRequest, VariantRunner } from "./provider.ts";

/**
 * A buffer that a weight will be written to. A weight that is read as several dtypes has one for each, since narrow
 * elements are widened.
 */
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

/**
 * The slot with the type of an output. An output that equals an input is declared empty, so it takes that input's slot.
 */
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

  constructor(device: GPUDevice, Tensor: TensorClass) {
    this.#gpu = new Gpu(device);
    this.#session = new GpuSession(this.#gpu);
    this.capabilities = capabilitiesOf(device);
    this.#Tensor = Tensor;
  }

  async getReady(): Promise<void> {}

  async load(variants: readonly CompiledVariant[], compiler: ModelCompiler): Promise<VariantRunner[]> {
    const held = variants.map((): StoredWeight<Lease>[] => []);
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
        return { run: (call) => this.#run(loaded, call), release: () => this.#session.weights.release(held[i]) };
      });
    } catch (error) {
      for (const weights of held) this.#session.weights.release(weights);
      throw error;
    }
  }

  /**
   * Returns a buffer for each constant of `variant`. Each is added to `held`, and those that are new also to `unread`.
   */
  #placeWeights(
    { code, weights }: CompiledVariant,
    held: StoredWeight<Lease>[],
    unread: Map<string, Upload[]>,
  ): Lease[] {
    return (code as GpuVariantCode).constants.map(({ dtype, weight, length }) => {
      const { name } = weights[weight];
      const stored = this.#session.weights.acquire(`${dtype} ${name}`, () => {
        const lease = this.#gpu.acquireExactly(gpuBytes(dtype, length));
        unread.set(name, [...(unread.get(name) ?? []), { lease, dtype, length }]);
        return lease;
      });
      held.push(stored);
      return stored.place;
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

  async #run({ program, starts, findStarts }: LoadedCode, call: RunRequest): Promise<Outputs> {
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
    const toDownload = [...destinations.keys()].filter(
      (i) => fn.stages || (destinations[i] && !isForGpu(destinations[i])),
    );
    const writePositions = findStarts?.call(leaves, sizes);
    const { results, outcome, downloads } = callResident(program, leaves, sizes, writePositions, toDownload);
    try {
      const failure = await outcome;
      if (failure) throw failure;
      const elements = downloads();
      await Promise.all(toDownload.map(async (i) => (elements[i] ??= await results[i].read())));
      return await this.#deliver(fn, call, results, elements as TypedArray[]);
    } finally {
      for (const result of results) result?.dispose();
    }
  }

  /**
   * Returns a tensor for each output that has a destination. A result that a tensor now owns is removed from `results`.
   */
  async #deliver(
    fn: FunctionManifest,
    { sizes, outputNames, destinations }: RunRequest,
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
        if (isForGpu(destination)) {
          await this.#copyInto(destination, outputNames[i], (results[i] as GpuStorage).expose());
        } else {
          fillTensor(destination, downloads[i]);
        }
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
