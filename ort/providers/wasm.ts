import { TracefuseError } from "../../runtime/errors.ts";
import { JittedFunction } from "../../runtime/jit/function.ts";
import { shapeOf } from "../../runtime/sizes.ts";
import type { Storage } from "../../runtime/storage.ts";
import { newSharedMemory } from "../../runtime/threads/memory.ts";
import type { WorkerPool } from "../../runtime/threads/pool.ts";
import { checkWasmAllowed } from "../../runtime/wasm/allowed.ts";
import { Heap } from "../../runtime/wasm/heap.ts";
import { newMemory } from "../../runtime/wasm/memory.ts";
import { type WasmCode, WasmProgram, type WasmWeights } from "../../runtime/wasm/program.ts";
import { type StoredWeight, WeightStore } from "../../runtime/weight-store.ts";
import type { Feed } from "../feeds.ts";
import type { CompiledVariant, ModelCompiler, WasmVariantCode } from "../model-compiler.ts";
import { cpuTensor, type TensorClass } from "../tensors.ts";
import { checkPreallocated, fillTensor } from "./preallocated.ts";
import type { Outputs, Provider, RunRequest, VariantRunner } from "./provider.ts";
import { sharedPool, stopWorkers } from "./threads.ts";

/** A part of the memory that is never evicted. */
interface PermanentBlock {
  readonly address: number;
  free(): void;
}

function storageOfFeed({ name, shared, isOnGpu }: Feed): Storage {
  if (shared && !isOnGpu) return shared.storage;
  const reason = `The input "${name}" is on the GPU, but this session runs on wasm. First await its getData().`;
  throw new TracefuseError("wrong-device", reason);
}

/**
 * A session's own wasm memory. Weights are never evicted. Inputs and outputs stay while there is room, as under `jit`.
 */
export class WasmProvider implements Provider {
  readonly threads: number;
  readonly Tensor: TensorClass;
  readonly heap: Heap;
  readonly weights = new WeightStore<PermanentBlock>((place) => place.free());

  constructor(threads: number, Tensor: TensorClass) {
    checkWasmAllowed("In workerd, use an artefact that `tracefuse compile` has made.");
    this.threads = threads;
    this.Tensor = Tensor;
    this.heap = new Heap(threads > 1 ? newSharedMemory() : newMemory());
  }

  reserve(bytes: number): PermanentBlock {
    const block = this.heap.allocateZeroed(bytes);
    return { address: block.address, free: this.heap.exempt(block) };
  }

  async load(variants: readonly CompiledVariant[], compiler: ModelCompiler): Promise<VariantRunner[]> {
    const runners: WasmRunner[] = [];
    /** The addresses of the weights that are new, and that no `setup` computes. */
    const unread = new Map<string, number>();
    try {
      // The workers start while the weights are read.
      const workers = this.threads > 1 ? sharedPool(this.threads) : undefined;
      for (const variant of variants) {
        const runner = new WasmRunner(this, variant);
        runners.push(runner);
        runner.placeWeights(unread);
      }
      const write = (name: string, offset: number, piece: Uint8Array): void =>
        this.heap.view("uint8").set(piece, (unread.get(name) as number) + offset);
      await compiler.readWeights([...unread.keys()], write);
      await workers?.settled;
      for (const runner of runners) await runner.instantiate(workers?.pool);
      return runners;
    } catch (error) {
      for (const runner of runners) runner.release();
      throw error;
    }
  }

  get isReady(): boolean {
    return this.threads === 1 || sharedPool(this.threads).isSettled;
  }

  async getReady(): Promise<void> {
    if (this.threads > 1) await sharedPool(this.threads).settled;
  }

  async readBack(feeds: readonly Feed[]): Promise<void> {
    feeds.forEach(storageOfFeed);
  }

  close(): void {
    this.heap.close();
    if (this.threads > 1) stopWorkers();
  }
}

class WasmRunner implements VariantRunner {
  readonly #provider: WasmProvider;
  readonly #variant: CompiledVariant;
  readonly #weights: StoredWeight<PermanentBlock>[] = [];
  #table: PermanentBlock | undefined;
  #needsSetup = false;
  #code!: WasmCode;
  #function!: JittedFunction;
  /** The pool that `#function` was linked with. */
  #pool: WorkerPool | undefined;

  constructor(provider: WasmProvider, variant: CompiledVariant) {
    this.#provider = provider;
    this.#variant = variant;
  }

  /** Allocates the weights, and writes their table. The address of each that must be read is added to `unread`. */
  placeWeights(unread: Map<string, number>): void {
    const provider = this.#provider;
    const addresses = this.#variant.weights.map(({ name, bytes, computed }) => {
      const weight = provider.weights.acquire(name, () => {
        const place = provider.reserve(bytes);
        if (computed) this.#needsSetup = true;
        else unread.set(name, place.address);
        return place;
      });
      this.#weights.push(weight);
      return weight.place.address;
    });
    const table = provider.reserve(4 * addresses.length);
    this.#table = table;
    // An offset may be negative. The module's addition wraps around.
    const offsets = addresses.map((address) => address - table.address);
    provider.heap.words.set(offsets, table.address / 4);
  }

  async instantiate(pool: WorkerPool | undefined): Promise<void> {
    const { binary, functions } = this.#variant.code as WasmVariantCode;
    this.#code = { module: await WebAssembly.compile(binary), functions, threads: this.#provider.threads };
    this.#link(pool);
  }

  #link(pool: WorkerPool | undefined): void {
    const { heap } = this.#provider;
    const { address } = this.#table as PermanentBlock;
    const weights: WasmWeights = {
      tableFor: (_, setup) => {
        if (this.#needsSetup) setup(address);
        this.#needsSetup = false;
        return { address };
      },
    };
    this.#function = new JittedFunction(heap, new WasmProgram(heap, weights, pool, this.#code));
    this.#pool = pool;
  }

  run({ feeds, seed, sizes, outputNames, destinations }: RunRequest): Outputs {
    const { threads, Tensor } = this.#provider;
    const workers = threads > 1 ? sharedPool(threads) : undefined;
    // Workers know only the instances that were created after they started. A stopped pool runs every piece on this
    // thread.
    if (workers?.isSettled && workers.pool !== this.#pool) this.#link(workers.pool);
    const leaves = feeds.map(storageOfFeed);
    const results = this.#function.call(seed ? [...leaves, seed] : leaves, sizes);
    return this.#code.functions[0].outputs.map((slot, i) => {
      const destination = destinations[i];
      if (typeof destination === "string") return cpuTensor(Tensor, results[i], shapeOf(slot, sizes));
      try {
        if (!destination) return undefined;
        checkPreallocated(outputNames[i], destination, slot.dtype, shapeOf(slot, sizes));
        return fillTensor(destination, results[i].view());
      } finally {
        results[i].dispose();
      }
    });
  }

  release(): void {
    this.#provider.weights.release(this.#weights);
    this.#table?.free();
    this.#table = undefined;
  }
}
