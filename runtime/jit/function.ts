import { bytesPerElement } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import { TracefuseError } from "../errors.ts";
import { checkedNumber } from "../numbers.ts";
import type { Sizes } from "../sizes.ts";
import { Storage } from "../storage.ts";
import { type CallLayout, layOutCall, type PlacedTensor, type WasmFunctionManifest } from "../wasm/frame.ts";
import type { Block, Heap } from "../wasm/heap.ts";
import { MAX_MEMORY_BYTES, memoryShortage, roundUp } from "../wasm/memory.ts";
import type { WasmProgram } from "../wasm/program.ts";
import type { WeightRef } from "../weights.ts";
import { sharedWasmSession } from "./sessions.ts";

// Copying a tensor of this size costs less than keeping track of it.
const INLINE_BYTES = 1024;

export interface JittedModule {
  readonly binary: Uint8Array<ArrayBuffer>;
  readonly manifest: WasmFunctionManifest;
  readonly weights: readonly WeightRef[];
  readonly threads: number;
}

const staticBytesOf = (weights: readonly WeightRef[]): number =>
  weights.reduce((sum, { bytes }) => sum + roundUp(bytes), roundUp(4 * weights.length));

/** The address of a call's frame, and the block of each result that lies outside it. */
interface Placement {
  readonly frame: number;
  readonly blocks: readonly (Block | undefined)[];
}

/** A compiled function, running in the shared session. Its large inputs and results stay there. */
export class JittedFunction {
  readonly #heap: Heap;
  readonly #program: WasmProgram;
  readonly #manifest: WasmFunctionManifest;
  readonly #staticBytes: number;
  /** The layout of the previous call, and the sizes that it is for. */
  #layout!: CallLayout;
  #sizes: Sizes | undefined;
  /** The bytes that a call with those sizes takes in all. */
  #needed = 0;
  /** The blocks that the previous call filled or read. */
  #recent: Block[] = [];

  constructor({ binary, manifest, weights, threads }: JittedModule, imports?: WebAssembly.ModuleImports) {
    const session = sharedWasmSession(threads);
    const module = new WebAssembly.Module(binary);
    this.#heap = session.heap;
    this.#program = session.load({ module, functions: [manifest], weights, threads, imports });
    this.#manifest = manifest;
    this.#staticBytes = staticBytesOf(weights);
  }

  /** `leaves` are the leaves of the arguments. One that a result is computed in may be disposed, even if a check fails. */
  call(leaves: readonly (Storage | number)[], sizes: Sizes): Storage[] {
    const heap = this.#heap;
    const program = this.#program;
    if (sizes !== this.#sizes) this.#layOut(sizes);
    const { outputs } = this.#layout;
    const { frame, blocks } = this.#placeSomehow(leaves);
    for (let i = 0; i < outputs.length; i++) {
      heap.words[frame / 4 + outputs[i].word] = blocks[i]?.address ?? frame + (outputs[i].offset as number);
    }
    program.fillFrame(0, frame, this.#layout, sizes);
    try {
      const hasNews = program.run(0, frame, sizes);
      // The results come first, since whoever has replaced `console.log` may run compiled code in this memory.
      const results = outputs.map(({ dtype, length, offset }, i) => {
        const staged = program.stagedOutputs?.[i];
        if (staged) return new Storage(dtype, staged.length, staged);
        const start = (frame + (offset ?? 0)) / bytesPerElement(dtype);
        const block = blocks[i];
        const storage = new Storage(dtype, length, block ? undefined : heap.view(dtype).slice(start, start + length));
        if (block) storage.settle(block);
        return storage;
      });
      if (hasNews) program.report(0, frame, sizes);
      return results;
    } catch (failure) {
      for (const block of blocks) if (block) heap.free(block);
      throw failure;
    }
  }

  release(): void {
    this.#program.release();
  }

  #layOut(sizes: Sizes): void {
    const manifest = this.#manifest;
    const layout = layOutCall(manifest, sizes, INLINE_BYTES);
    const apart = [...layout.inputs, ...layout.outputs.filter((_, i) => manifest.outputs[i].reuses === undefined)];
    const bytesOf = (tensors: readonly PlacedTensor[]): number => tensors.reduce((sum, { bytes }) => sum + bytes, 0);
    const own = layout.bytes + this.#staticBytes;
    const needed = own + bytesOf(apart.filter(({ offset }) => offset === undefined));
    // Inputs may be one tensor, so only the largest is sure to take room.
    const largest = layout.inputs.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    if (needed - bytesOf(layout.inputs) + largest > MAX_MEMORY_BYTES) throw memoryShortage(needed);
    checkCounts(manifest, sizes);
    this.#layout = layout;
    this.#sizes = sizes;
    this.#needed = needed;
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
    const manifest = this.#manifest;
    const { inputs, outputs } = this.#layout;
    const frame = this.#reserve(leaves);
    for (let i = 0; i < inputs.length; i++) {
      const address = this.#bringIn(inputs[i], leaves[manifest.inputs[i].leaf], frame);
      heap.words[frame / 4 + inputs[i].word] = address;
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
    const storage = leaves[this.#manifest.inputs[input].leaf] as Storage;
    const block = storage.block as Block;
    if (leaves.indexOf(storage) === leaves.lastIndexOf(storage)) {
      given.push(storage);
      return block;
    }
    const copy = this.#allocate(bytes);
    heap.view("uint8").copyWithin(copy.address, block.address, block.address + bytes);
    heap.words[frame / 4 + word] = copy.address;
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
    if (heap.workspace) heap.workspace.lastCall = call;
    // They would have to go some time, and now their memory is still in the cache for this call to reuse.
    if (this.#recent.length > 0) {
      for (const block of this.#recent) if (block.lastCall !== call && !block.lasting) heap.evict(block);
      this.#recent = this.#recent.filter((block) => block.live && !block.lasting);
    }

    this.#program.weights.place?.();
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
