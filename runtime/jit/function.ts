import { bytesPerElement } from "../arrays.ts";
import { statusFailure } from "../checks.ts";
import { checkCounts } from "../counts.ts";
import { TracefuseError } from "../errors.ts";
import { readLog, withLogs } from "../log.ts";
import { checkedNumber } from "../numbers.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import { Storage } from "../storage.ts";
import { newSharedMemory } from "../threads/memory.ts";
import { instantiateTimed } from "../timeout.ts";
import {
  type CallLayout,
  FRAME,
  instantiate,
  type Link,
  layOutCall,
  type PlacedTensor,
  type WasmExports,
  type WasmFunctionManifest,
} from "../wasm/frame.ts";
import { MAX_MEMORY_BYTES, memoryShortage, newMemory, roundUp } from "../wasm/memory.ts";
import type { WeightRef } from "../weights.ts";
import { type Block, Heap } from "./heap.ts";
import { processThreads } from "./threads.ts";

// Copying a tensor of this size costs less than keeping track of it.
const INLINE_BYTES = 1024;

/** Threads need a memory of another kind, so the functions that have them have a heap of their own. */
const heaps: { plain?: Heap; threaded?: Heap } = {};

export interface JittedModule {
  readonly binary: Uint8Array<ArrayBuffer>;
  readonly manifest: WasmFunctionManifest;
  readonly weights: readonly WeightRef[];
  readonly threads: number;
}

export const staticBytesOf = (weights: readonly WeightRef[]): number =>
  weights.reduce((sum, { bytes }) => sum + roundUp(bytes), roundUp(4 * weights.length));

/** The address of a call's frame, and the block of each result that lies outside it. */
interface Placement {
  readonly frame: number;
  readonly blocks: readonly (Block | undefined)[];
}

/** A compiled function, running in the shared heap. Its large inputs and results stay there. */
export class JittedFunction {
  readonly #heap: Heap;
  readonly #module: Omit<JittedModule, "binary">;
  readonly #exports: WasmExports;
  /** The layout of the previous call, and the sizes that it is for. */
  #layout!: CallLayout;
  #sizes: Sizes | undefined;
  /** The bytes that a call with those sizes takes in all. */
  #needed = 0;
  #statics: Block | undefined;
  /** The blocks that the previous call filled or read. */
  #recent: Block[] = [];

  constructor(
    { binary, ...module }: JittedModule,
    link: Link | undefined = module.manifest.timeLimit
      ? instantiateTimed(withLogs({ functions: [module.manifest] }).functions)
      : undefined,
  ) {
    const { threads } = module;
    const kind = threads > 1 ? "threaded" : "plain";
    heaps[kind] ??= new Heap(threads > 1 ? newSharedMemory(newMemory) : undefined);
    this.#heap = heaps[kind];
    this.#module = module;
    const linked = threads > 1 ? processThreads.pool.linking(threads, link) : (link ?? instantiate);
    this.#exports = linked(new WebAssembly.Module(binary), this.#heap.memory);
  }

  /** `leaves` are the leaves of the arguments. One that a result is computed in may be disposed, even if a check fails. */
  call(leaves: readonly (Storage | number)[], sizes: Sizes): Storage[] {
    const heap = this.#heap;
    const { manifest } = this.#module;
    if (sizes !== this.#sizes) this.#layOut(sizes);
    const { outputs, scratch } = this.#layout;
    const { frame, blocks } = this.#placeSomehow(leaves);
    const words = heap.view("uint32");
    for (let i = 0; i < outputs.length; i++) {
      words[frame / 4 + outputs[i].word] = blocks[i]?.address ?? frame + (outputs[i].offset as number);
    }
    for (let i = 0; i < manifest.symbols.length; i++) {
      words[frame / 4 + FRAME.sizes + i] = evaluateSize(manifest.symbols[i], sizes);
    }
    words[frame / 4 + FRAME.status] = 0;
    words[frame / 4 + FRAME.statics] = this.#statics?.address ?? 0;
    words[frame / 4 + FRAME.scratch] = frame + scratch;

    try {
      this.#exports[0](frame);
    } catch (timeout) {
      for (const block of blocks) if (block) heap.free(block);
      throw timeout;
    }

    const status = words[frame / 4 + FRAME.status];
    if (status !== 0 && (!manifest.log || words[(frame + scratch) / 4] !== 0)) {
      for (const block of blocks) if (block) heap.free(block);
      if (manifest.log) readLog(manifest, words.buffer, frame + scratch, sizes);
      throw statusFailure(manifest.checks, status);
    }
    const results = outputs.map(({ dtype, length, offset }, i) => {
      const start = (frame + (offset ?? 0)) / bytesPerElement(dtype);
      const block = blocks[i];
      const storage = new Storage(dtype, length, block ? undefined : heap.view(dtype).slice(start, start + length));
      if (block) storage.settle(block);
      return storage;
    });
    if (status !== 0) readLog(manifest, words.buffer, frame + scratch, sizes);
    return results;
  }

  #layOut(sizes: Sizes): void {
    const { manifest, weights } = this.#module;
    const staticBytes = staticBytesOf(weights);
    const layout = layOutCall(manifest, sizes, INLINE_BYTES);
    const apart = [...layout.inputs, ...layout.outputs.filter((_, i) => manifest.outputs[i].reuses === undefined)];
    const bytesOf = (tensors: readonly PlacedTensor[]): number => tensors.reduce((sum, { bytes }) => sum + bytes, 0);
    const own = layout.bytes + staticBytes;
    const needed = own + bytesOf(apart.filter(({ offset }) => offset === undefined));
    // Inputs may be one tensor, so only the largest is sure to take room.
    const largest = layout.inputs.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    if (needed - bytesOf(layout.inputs) + largest > MAX_MEMORY_BYTES) throw memoryShortage(needed);
    checkCounts(manifest, sizes);
    [this.#layout, this.#sizes, this.#needed] = [layout, sizes, needed];
    this.#heap.expect(own + bytesOf(layout.inputs) + bytesOf(layout.outputs));
  }

  /** `#place`, in an emptied heap if what earlier calls have left is in the way. */
  #placeSomehow(leaves: readonly (Storage | number)[], again = false): Placement {
    try {
      return this.#place(leaves);
    } catch (error) {
      if (!(error instanceof TracefuseError && error.code === "out-of-memory")) throw error;
      this.#heap.evictAll();
      if (again) throw memoryShortage(this.#needed);
      return this.#placeSomehow(leaves, true);
    }
  }

  /** Brings the inputs in, and finds room for the results. If that fails, no donated input has been given up yet. */
  #place(leaves: readonly (Storage | number)[]): Placement {
    const heap = this.#heap;
    const { manifest } = this.#module;
    const { inputs, outputs } = this.#layout;
    const frame = this.#reserve(leaves);
    for (let i = 0; i < inputs.length; i++) {
      const address = this.#bringIn(inputs[i], leaves[manifest.inputs[i].leaf], frame);
      heap.view("uint32")[frame / 4 + inputs[i].word] = address;
    }
    const given: Storage[] = [];
    const blocks = outputs.map(({ offset, bytes }, i) => {
      if (offset !== undefined) return undefined;
      const { reuses } = manifest.outputs[i];
      return reuses === undefined ? this.#allocate(bytes) : this.#takeOver(reuses, leaves, frame, given);
    });
    for (const storage of given) {
      (storage.block as Block).lasting = true;
      storage.surrenderBlock();
    }
    return { frame, blocks };
  }

  /** The block of a donated input, which joins `given`, for a result to be computed in. If the call reads it elsewhere too, it is a copy. */
  #takeOver(input: number, leaves: readonly (Storage | number)[], frame: number, given: Storage[]): Block {
    const heap = this.#heap;
    const { word, bytes } = this.#layout.inputs[input];
    const storage = leaves[this.#module.manifest.inputs[input].leaf] as Storage;
    const block = storage.block as Block;
    if (leaves.indexOf(storage) === leaves.lastIndexOf(storage)) {
      given.push(storage);
      return block;
    }
    const copy = this.#allocate(bytes);
    heap.view("uint8").copyWithin(copy.address, block.address, block.address + bytes);
    heap.view("uint32")[frame / 4 + word] = copy.address;
    return copy;
  }

  /** Starts a call: pins what it needs, frees what the last one left, and gives the address of its frame. */
  #reserve(leaves: readonly (Storage | number)[]): number {
    const heap = this.#heap;
    const call = ++heap.call;
    for (const leaf of leaves) {
      if (typeof leaf === "number" || !leaf.block) continue;
      if (leaf.block.heap === heap) leaf.block.lastCall = call;
      else leaf.block.heap.evict(leaf.block);
    }
    if (this.#statics) this.#statics.lastCall = call;
    if (heap.workspace) heap.workspace.lastCall = call;
    // They would have to go some time, and now their memory is still in the cache for this call to reuse.
    if (this.#recent.length > 0) {
      for (const block of this.#recent) if (block.lastCall !== call && !block.lasting) heap.evict(block);
      this.#recent = this.#recent.filter((block) => block.live && !block.lasting);
    }

    const { weights } = this.#module;
    if (weights.length > 0 && !this.#statics?.live) {
      this.#statics = heap.allocate(staticBytesOf(weights));
      const { address } = this.#statics;
      let offset = roundUp(4 * weights.length);
      for (const [position, { bytes, write }] of weights.entries()) {
        heap.view("uint32")[address / 4 + position] = offset;
        write?.(new Uint8Array(heap.memory.buffer, address + offset, bytes));
        offset += roundUp(bytes);
      }
      this.#exports.setup(address);
    }
    if (!heap.workspace?.live || heap.workspace.bytes < this.#layout.bytes) {
      if (heap.workspace) heap.free(heap.workspace);
      heap.workspace = heap.allocate(this.#layout.bytes);
    }
    return heap.workspace.address;
  }

  #allocate(bytes: number): Block {
    const block = this.#heap.allocate(bytes);
    this.#recent.push(block);
    return block;
  }

  /** The address of an input, copied into the heap unless it is there already. */
  #bringIn(input: PlacedTensor, leaf: Storage | number, frame: number): number {
    if (typeof leaf !== "number" && leaf.block) return leaf.block.address;
    const { dtype, offset, bytes } = input;
    const block = offset === undefined ? this.#allocate(bytes) : undefined;
    const address = block?.address ?? frame + (offset as number);
    const start = address / bytesPerElement(dtype);
    if (typeof leaf === "number") {
      this.#heap.view(dtype)[start] = checkedNumber(input, leaf);
    } else {
      this.#heap.view(dtype).set(leaf.view(), start);
      if (block) leaf.settle(block);
    }
    return address;
  }
}
