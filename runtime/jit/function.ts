import { bytesPerElement } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import { TracefuseError } from "../errors.ts";
import { checkedNumber } from "../numbers.ts";
import type { Sizes } from "../sizes.ts";
import { Storage } from "../storage.ts";
import { type CallLayout, layOutCall, type PlacedTensor, type WasmFunctionManifest } from "../wasm/frame.ts";
import type { Heap, HeapBlock } from "../wasm/heap.ts";
import { MAX_MEMORY_BYTES, memoryShortage, roundUp } from "../wasm/memory.ts";
import type { WasmProgram } from "../wasm/program.ts";
import type { WeightRef } from "../weights.ts";
import { aliasOf, WasmAppend } from "./appends.ts";
import { isPassedOnce, type Leaves } from "./leaves.ts";
import { withCapacities } from "./pending-append.ts";
import { sharedWasmSession } from "./sessions.ts";

// A tensor of up to this size is copied into the call's frame, which costs less than tracking a block for it.
const INLINE_BYTES = 1024;

// A smaller result is copied out in a few microseconds.
export const LARGE_BYTES = 2 ** 17;

// A buffer that this many calls in a row have not appended to is evicted. Its tensors are usually garbage by then.
const IDLE_CALLS = 16;

export interface JittedModule {
  readonly binary: Uint8Array<ArrayBuffer>;
  /** The function to call, and then any that it needs. */
  readonly functions: readonly WasmFunctionManifest[];
  readonly weights: readonly WeightRef[];
  readonly threads: number;
}

const staticBytesOf = (weights: readonly WeightRef[]): number =>
  weights.reduce((sum, { bytes }) => sum + roundUp(bytes), roundUp(4 * weights.length));

/** Loads `module` into the shared session. */
export function loadJitted(
  { binary, functions, weights, threads }: JittedModule,
  imports?: WebAssembly.ModuleImports,
): JittedFunction {
  const session = sharedWasmSession(threads);
  const program = session.load({ module: new WebAssembly.Module(binary), functions, weights, threads, imports });
  return new JittedFunction(session.heap, program, 0, staticBytesOf(weights));
}

/** The address of a call's frame, and the block of each result that is outside it. */
interface CallMemory {
  readonly frame: number;
  readonly blocks: readonly (HeapBlock | undefined)[];
}

const hasRecipe = (leaf: Storage | number): leaf is Storage => typeof leaf !== "number" && leaf.recipe !== undefined;

const NO_APPENDS: readonly WasmAppend[] = [];

/** Calls a compiled function in a wasm session. Its large inputs and results stay in that memory between calls. */
export class JittedFunction {
  /** The time spent in compiled code during the last call. It is measured only if a result is large. */
  runMs: number | undefined;
  readonly #heap: Heap;
  readonly #program: WasmProgram;
  readonly #position: number;
  readonly #manifest: WasmFunctionManifest;
  readonly #staticBytes: number;
  /** The inputs that need no memory of their own: those that are appended to, and the one that only passes sizes. */
  readonly #unplacedInputs: readonly boolean[];
  /** The outputs that share the memory of an input. */
  readonly #sharingOutputs: readonly boolean[];
  /** The manifest with those inputs and outputs made empty, for laying out the frame. */
  readonly #frameManifest: WasmFunctionManifest;
  /** The starts function, which computes where each example's new entries go if that depends on data. */
  readonly #starts: JittedFunction | undefined;
  /** The layout of the previous call, and the sizes that it is for. */
  #layout!: CallLayout;
  #sizes: Sizes | undefined;
  /** The total memory that a call with those sizes needs. */
  #totalBytes = 0;
  #hasLargeResult = false;
  /** The blocks that the previous call filled or read. */
  #previousBlocks: HeapBlock[] = [];

  /** For each block that it has appended to in place, the last of its calls that did so. */
  readonly #appendedBlocks = new Map<HeapBlock, number>();
  #calls = 0;
  /** By output: the results that the running call appends to. */
  #claimed: Storage[] = [];

  /** The function at `position` of `program`, which is loaded in the session of `heap`. Its weights take `staticBytes` there. */
  constructor(heap: Heap, program: WasmProgram, position = 0, staticBytes = 0) {
    const manifest = program.functions[position];
    const { appends = [], aliases = [] } = manifest.resident ?? {};
    this.#heap = heap;
    this.#program = program;
    this.#position = position;
    this.#manifest = manifest;
    this.#staticBytes = staticBytes;
    const appended = new Set(appends.map(({ input }) => input));
    const sharing = new Set([...appends, ...aliases].map(({ output }) => output));
    this.#unplacedInputs = manifest.inputs.map(({ leaf }, i) => leaf < 0 || appended.has(i));
    this.#sharingOutputs = manifest.outputs.map((_, i) => sharing.has(i));
    this.#frameManifest = {
      ...manifest,
      inputs: manifest.inputs.map((slot, i) => (this.#unplacedInputs[i] ? { ...slot, shape: [0] } : slot)),
      outputs: manifest.outputs.map((slot, i) => (this.#sharingOutputs[i] ? { ...slot, shape: [0] } : slot)),
    };
    if (appends.some(({ starts }) => starts !== undefined)) {
      this.#starts = new JittedFunction(heap, program, position + 1, staticBytes);
    }
  }

  /** Runs the function. A donated leaf whose block is reused for a result is disposed, even if a check fails. */
  call(leaves: Leaves, sizes: Sizes): Storage[] {
    if (!leaves.some(hasRecipe)) return this.#run(leaves, sizes);
    const droppable = leaves.filter(hasRecipe);
    for (const leaf of droppable) leaf.readers++;
    try {
      for (const leaf of droppable) leaf.restore();
      return this.#run(leaves, sizes);
    } finally {
      for (const leaf of droppable) leaf.readers--;
    }
  }

  /**
   * Like `call`, for recomputing a result. It does not evict the previous call's results, nor does the next call evict
   * its own.
   */
  callAside(leaves: Leaves, sizes: Sizes): Storage[] {
    const previousBlocks = this.#previousBlocks;
    this.#previousBlocks = [];
    try {
      return this.call(leaves, sizes);
    } finally {
      this.#previousBlocks = previousBlocks;
    }
  }

  #run(leaves: Leaves, given: Sizes): Storage[] {
    const heap = this.#heap;
    const program = this.#program;
    const position = this.#position;
    const pending = this.#manifest.resident ? this.#appendsOf(leaves, given) : NO_APPENDS;
    const placement = this.#placeOrRetry(leaves, given, pending);
    const { frame, blocks } = placement;
    const sizes = this.#sizes as Sizes;
    const claimed = this.#claimed;
    const { outputs } = this.#layout;
    for (let i = 0; i < outputs.length; i++) {
      heap.words[frame / 4 + outputs[i].word] = blocks[i]?.address ?? frame + (outputs[i].offset as number);
    }
    if (pending.length > 0) this.#pointAtBuffers(frame, pending);
    program.fillFrame(position, frame, this.#layout, sizes);
    try {
      const startMs = this.#hasLargeResult ? performance.now() : undefined;
      const mustReport = program.run(position, frame, sizes);
      this.runMs = startMs === undefined ? undefined : performance.now() - startMs;
      // Collect the results before printing: a replaced `console.log` may run compiled code in this memory.
      const results = this.#collectResults(placement, leaves);
      if (mustReport) program.report(position, frame, sizes);
      return results;
    } catch (failure) {
      for (const block of blocks) if (block) heap.free(block);
      for (const each of pending) each.undo(claimed[each.append.output]);
      throw failure;
    }
  }

  /** Wraps the outputs of the run that has just ended. Small ones are copied out of the frame, and large ones keep their blocks. */
  #collectResults({ frame, blocks }: CallMemory, leaves: Leaves): Storage[] {
    const results = this.#layout.outputs.map(({ dtype, length, offset }, i) => {
      const staged = this.#program.stagedOutputs?.[i];
      if (staged) return new Storage(dtype, staged.length, staged);
      if (this.#sharingOutputs[i]) return this.#claimed[i];
      const block = blocks[i];
      if (!block) {
        const start = (frame + (offset as number)) / bytesPerElement(dtype);
        return new Storage(dtype, length, this.#heap.view(dtype).slice(start, start + length));
      }
      const storage = new Storage(dtype, length);
      storage.adoptBlock(block);
      return storage;
    });
    for (const { input, output } of this.#manifest.resident?.aliases ?? []) {
      results[output] = aliasOf(this.#leafOf(input, leaves));
    }
    return results;
  }

  #leafOf(input: number, leaves: Leaves): Storage {
    return leaves[this.#manifest.inputs[input].leaf] as Storage;
  }

  #appendsOf(leaves: Leaves, sizes: Sizes): WasmAppend[] {
    const manifest = this.#manifest;
    const starts = this.#starts?.call(leaves, sizes);
    return (manifest.resident?.appends ?? []).map((append) => new WasmAppend(manifest, append, leaves, sizes, starts));
  }

  /** Gives each append a buffer that holds its past. */
  #claimBuffers(pending: readonly WasmAppend[]): void {
    const sizes = this.#sizes as Sizes;
    const allocate = (bytes: number): HeapBlock => this.#allocate(bytes);
    for (const each of pending) {
      const { output, capacity } = each.append;
      this.#claimed[output] = each.claim(sizes.get(capacity) as number, this.#heap.call, allocate);
    }
  }

  /** Writes the address of each append's buffer into the frame, as both its input and its output. */
  #pointAtBuffers(frame: number, pending: readonly WasmAppend[]): void {
    const { inputs, outputs } = this.#layout;
    const { words } = this.#heap;
    for (const { append } of pending) {
      const block = this.#claimed[append.output].buffer?.block as HeapBlock;
      words[frame / 4 + inputs[append.input].word] = block.address;
      words[frame / 4 + outputs[append.output].word] = block.address;
      if (block.updatedInPlace) this.#appendedBlocks.set(block, this.#calls);
    }
  }

  release(): void {
    this.#program.release();
  }

  /** Computes the layout for new `sizes`. Throws if the call cannot fit in a wasm memory. */
  #layOut(sizes: Sizes, pending: readonly WasmAppend[]): void {
    const manifest = this.#frameManifest;
    const layout = layOutCall(manifest, sizes, INLINE_BYTES);
    const tensors = [...layout.inputs, ...layout.outputs.filter((_, i) => manifest.outputs[i].reuses === undefined)];
    const bytesOf = (tensors: readonly PlacedTensor[]): number => tensors.reduce((sum, { bytes }) => sum + bytes, 0);
    const fixedBytes = pending.reduce((sum, { bytes }) => sum + bytes, layout.bytes + this.#staticBytes);
    const needed = fixedBytes + bytesOf(tensors.filter(({ offset }) => offset === undefined));
    // Several inputs may be the same tensor, so only the largest is certain to need room.
    const largest = layout.inputs.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    if (needed - bytesOf(layout.inputs) + largest > MAX_MEMORY_BYTES) throw memoryShortage(needed);
    checkCounts(manifest, sizes);
    this.#layout = layout;
    this.#sizes = sizes;
    this.#totalBytes = needed;
    this.#hasLargeResult = layout.outputs.some(({ bytes }) => bytes >= LARGE_BYTES);
    this.#heap.raiseBudget(fixedBytes + bytesOf(layout.inputs) + bytesOf(layout.outputs));
  }

  /**
   * Calls `#place`. If memory runs out, it evicts everything and tries once more, without spare capacity for appends.
   */
  #placeOrRetry(leaves: Leaves, given: Sizes, pending: readonly WasmAppend[], isRetry = false): CallMemory {
    const sizes = pending.length > 0 ? withCapacities(given, pending, isRetry) : given;
    if (sizes !== this.#sizes) this.#layOut(sizes, pending);
    try {
      return this.#place(leaves, pending);
    } catch (error) {
      for (const each of pending) {
        const result = this.#claimed[each.append.output];
        if (result) each.undo(result);
      }
      if (!(error instanceof TracefuseError && error.code === "out-of-memory")) throw error;
      this.#heap.evictAll();
      if (isRetry) throw memoryShortage(this.#totalBytes);
      return this.#placeOrRetry(leaves, given, pending, true);
    }
  }

  /**
   * Copies the inputs into the heap, and allocates the results. If that fails, no donated input has been given up yet.
   */
  #place(leaves: Leaves, pending: readonly WasmAppend[]): CallMemory {
    const heap = this.#heap;
    const manifest = this.#manifest;
    const { inputs, outputs } = this.#layout;
    if (pending.length > 0) this.#claimed = [];
    const frame = this.#beginCall(leaves);
    // Appends come first: a buffer that moves changes the address of any other input that is a prefix of it.
    if (pending.length > 0) this.#claimBuffers(pending);
    for (let i = 0; i < inputs.length; i++) {
      if (this.#unplacedInputs[i]) continue;
      const address = this.#copyIn(inputs[i], leaves[manifest.inputs[i].leaf], frame);
      heap.words[frame / 4 + inputs[i].word] = address;
    }
    const donated: Storage[] = [];
    const blocks = outputs.map(({ offset, bytes }, i) => {
      if (offset !== undefined) return undefined;
      const { reuses } = manifest.outputs[i];
      return reuses === undefined ? this.#allocate(bytes) : this.#reuseDonatedBlock(reuses, leaves, frame, donated);
    });
    for (const storage of donated) {
      (storage.block as HeapBlock).updatedInPlace = true;
      storage.surrenderBlock();
    }
    return { frame, blocks };
  }

  /**
   * Returns the block in which to compute a result from a donated input, and adds the input to `donated`. If the input
   * shares its memory or is passed twice, it returns a copy instead.
   */
  #reuseDonatedBlock(input: number, leaves: Leaves, frame: number, donated: Storage[]): HeapBlock {
    const heap = this.#heap;
    const { word, bytes } = this.#layout.inputs[input];
    const storage = this.#leafOf(input, leaves);
    const block = storage.block as HeapBlock;
    if (!storage.buffer && isPassedOnce(leaves, storage)) {
      donated.push(storage);
      return block;
    }
    const copy = this.#allocate(bytes);
    heap.view("uint8").copyWithin(copy.address, block.address, block.address + bytes);
    heap.words[frame / 4 + word] = copy.address;
    return copy;
  }

  /**
   * Starts a call: pins its inputs and weights, evicts the previous call's blocks, and returns the address of the
   * frame.
   */
  #beginCall(leaves: Leaves): number {
    const heap = this.#heap;
    const call = ++heap.call;
    for (const leaf of leaves) if (typeof leaf !== "number") leaf.pin(heap);
    if (heap.workspace) heap.workspace.lastCall = call;
    // These blocks would be evicted eventually. Doing it now lets this call reuse memory that is still in the CPU's
    // cache.
    if (this.#previousBlocks.length > 0) {
      for (const block of this.#previousBlocks) if (block.lastCall !== call && !block.updatedInPlace) heap.evict(block);
      this.#previousBlocks = this.#previousBlocks.filter((block) => block.live && !block.updatedInPlace);
    }
    this.#calls++;
    if (this.#appendedBlocks.size > 0) this.#evictIdleBuffers();

    this.#program.weights.place?.();
    if (!heap.workspace?.live || heap.workspace.bytes < this.#layout.bytes) {
      if (heap.workspace) heap.free(heap.workspace);
      heap.workspace = heap.allocate(this.#layout.bytes);
    }
    return heap.workspace.address;
  }

  #evictIdleBuffers(): void {
    for (const [block, lastAppend] of this.#appendedBlocks) {
      if (this.#calls - lastAppend > IDLE_CALLS && block.lastCall !== this.#heap.call) this.#heap.evict(block);
      if (!block.live) this.#appendedBlocks.delete(block);
    }
  }

  #allocate(bytes: number): HeapBlock {
    const block = this.#heap.allocate(bytes);
    this.#previousBlocks.push(block);
    return block;
  }

  /** Returns the address of an input, after copying it into the heap if it is not there already. */
  #copyIn(input: PlacedTensor, leaf: Storage | number, frame: number): number {
    if (typeof leaf !== "number" && leaf.block) return leaf.block.address;
    const { dtype, offset, bytes } = input;
    const block = offset === undefined ? this.#allocate(bytes) : undefined;
    const address = block?.address ?? frame + (offset as number);
    const start = address / bytesPerElement(dtype);
    if (typeof leaf === "number") {
      this.#heap.view(dtype)[start] = checkedNumber(input, leaf);
    } else {
      this.#heap.view(dtype).set(leaf.view(), start);
      if (block) leaf.adoptBlock(block);
    }
    return address;
  }
}
