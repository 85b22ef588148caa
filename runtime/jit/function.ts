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
import { aliasOf, WasmAppend } from "./appends.ts";
import { withCapacities } from "./pending-append.ts";
import { sharedWasmSession } from "./sessions.ts";

// Copying a tensor of this size costs less than keeping track of it.
const INLINE_BYTES = 1024;

// A smaller result is copied out in a few microseconds.
export const LARGE_BYTES = 2 ** 17;

// A buffer that this many calls in a row have not appended to is evicted. Its tensors are usually garbage by then.
const IDLE_CALLS = 16;

export type Leaves = readonly (Storage | number)[];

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

/** The address of a call's frame, and the block of each result that lies outside it. */
interface Placement {
  readonly frame: number;
  readonly blocks: readonly (Block | undefined)[];
}

const hasRecipe = (leaf: Storage | number): leaf is Storage => typeof leaf !== "number" && leaf.recipe !== undefined;

const NO_APPENDS: readonly WasmAppend[] = [];

/** A compiled function, running in any wasm session. Its large inputs and results stay in that memory. */
export class JittedFunction {
  /** How long the compiled code took in the last call, if that had a large result. */
  runMs: number | undefined;
  readonly #heap: Heap;
  readonly #program: WasmProgram;
  readonly #position: number;
  readonly #manifest: WasmFunctionManifest;
  readonly #staticBytes: number;
  /** The inputs that need no place of their own: those that are appended to, and one that only names sizes. */
  readonly #placelessInputs: readonly boolean[];
  /** The outputs that share the memory of an input. */
  readonly #sharingOutputs: readonly boolean[];
  /** The manifest with both of those empty, as the frame sees them. */
  readonly #placed: WasmFunctionManifest;
  /** Says where the new entries of each example go, if that depends on data. */
  readonly #starts: JittedFunction | undefined;
  /** The layout of the previous call, and the sizes that it is for. */
  #layout!: CallLayout;
  #sizes: Sizes | undefined;
  /** The bytes that a call with those sizes takes in all. */
  #needed = 0;
  #hasLargeResult = false;
  /** The blocks that the previous call filled or read. */
  #recent: Block[] = [];

  /** The blocks that it has appended to in place, and in which of its calls that last happened. */
  readonly #grown = new Map<Block, number>();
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
    this.#placelessInputs = manifest.inputs.map(({ leaf }, i) => leaf < 0 || appended.has(i));
    this.#sharingOutputs = manifest.outputs.map((_, i) => sharing.has(i));
    this.#placed = {
      ...manifest,
      inputs: manifest.inputs.map((slot, i) => (this.#placelessInputs[i] ? { ...slot, shape: [0] } : slot)),
      outputs: manifest.outputs.map((slot, i) => (this.#sharingOutputs[i] ? { ...slot, shape: [0] } : slot)),
    };
    if (appends.some(({ starts }) => starts !== undefined)) {
      this.#starts = new JittedFunction(heap, program, position + 1, staticBytes);
    }
  }

  /** `leaves` are the leaves of the arguments. One that a result is computed in may be disposed, even if a check fails. */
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

  /** A call that does not evict the results of the previous one, and whose own results the next one does not evict. */
  callAside(leaves: Leaves, sizes: Sizes): Storage[] {
    const recent = this.#recent;
    this.#recent = [];
    try {
      return this.call(leaves, sizes);
    } finally {
      this.#recent = recent;
    }
  }

  #run(leaves: Leaves, given: Sizes): Storage[] {
    const heap = this.#heap;
    const program = this.#program;
    const position = this.#position;
    const pending = this.#manifest.resident ? this.#appendsOf(leaves, given) : NO_APPENDS;
    const { frame, blocks } = this.#placeSomehow(leaves, given, pending);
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
      const hasNews = program.run(position, frame, sizes);
      this.runMs = startMs === undefined ? undefined : performance.now() - startMs;
      // The results come first, since whoever has replaced `console.log` may run compiled code in this memory.
      const results = outputs.map(({ dtype, length, offset }, i) => {
        const staged = program.stagedOutputs?.[i];
        if (staged) return new Storage(dtype, staged.length, staged);
        if (this.#sharingOutputs[i]) return claimed[i];
        const start = (frame + (offset ?? 0)) / bytesPerElement(dtype);
        const block = blocks[i];
        const storage = new Storage(dtype, length, block ? undefined : heap.view(dtype).slice(start, start + length));
        if (block) storage.settle(block);
        return storage;
      });
      for (const { input, output } of this.#manifest.resident?.aliases ?? []) {
        results[output] = aliasOf(this.#leafOf(input, leaves));
      }
      if (hasNews) program.report(position, frame, sizes);
      return results;
    } catch (failure) {
      for (const block of blocks) if (block) heap.free(block);
      for (const each of pending) each.undo(claimed[each.append.output]);
      throw failure;
    }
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
    const allocate = (bytes: number): Block => this.#allocate(bytes);
    for (const each of pending) {
      const { output, capacity } = each.append;
      this.#claimed[output] = each.claim(sizes.get(capacity) as number, this.#heap.call, allocate);
    }
  }

  #pointAtBuffers(frame: number, pending: readonly WasmAppend[]): void {
    const { inputs, outputs } = this.#layout;
    const { words } = this.#heap;
    for (const { append } of pending) {
      const block = this.#claimed[append.output].buffer?.block as Block;
      words[frame / 4 + inputs[append.input].word] = block.address;
      words[frame / 4 + outputs[append.output].word] = block.address;
      if (block.lasting) this.#grown.set(block, this.#calls);
    }
  }

  release(): void {
    this.#program.release();
  }

  #layOut(sizes: Sizes, pending: readonly WasmAppend[]): void {
    const manifest = this.#placed;
    const layout = layOutCall(manifest, sizes, INLINE_BYTES);
    const apart = [...layout.inputs, ...layout.outputs.filter((_, i) => manifest.outputs[i].reuses === undefined)];
    const bytesOf = (tensors: readonly PlacedTensor[]): number => tensors.reduce((sum, { bytes }) => sum + bytes, 0);
    const own = pending.reduce((sum, { bytes }) => sum + bytes, layout.bytes + this.#staticBytes);
    const needed = own + bytesOf(apart.filter(({ offset }) => offset === undefined));
    // Inputs may be one tensor, so only the largest is sure to take room.
    const largest = layout.inputs.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    if (needed - bytesOf(layout.inputs) + largest > MAX_MEMORY_BYTES) throw memoryShortage(needed);
    checkCounts(manifest, sizes);
    this.#layout = layout;
    this.#sizes = sizes;
    this.#needed = needed;
    this.#hasLargeResult = layout.outputs.some(({ bytes }) => bytes >= LARGE_BYTES);
    this.#heap.expect(own + bytesOf(layout.inputs) + bytesOf(layout.outputs));
  }

  /** `#place`, in an emptied heap if what earlier calls have left is in the way. */
  #placeSomehow(leaves: Leaves, given: Sizes, pending: readonly WasmAppend[], again = false): Placement {
    const sizes = pending.length > 0 ? withCapacities(given, pending, again) : given;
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
      if (again) throw memoryShortage(this.#needed);
      return this.#placeSomehow(leaves, given, pending, true);
    }
  }

  /** Brings the inputs in, and finds room for the results. If that fails, no donated input has been given up yet. */
  #place(leaves: Leaves, pending: readonly WasmAppend[]): Placement {
    const heap = this.#heap;
    const manifest = this.#manifest;
    const { inputs, outputs } = this.#layout;
    if (pending.length > 0) this.#claimed = [];
    const frame = this.#reserve(leaves);
    // These come first, since a buffer that moves takes with it any other input that is a prefix of it.
    if (pending.length > 0) this.#claimBuffers(pending);
    for (let i = 0; i < inputs.length; i++) {
      if (this.#placelessInputs[i]) continue;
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

  /** The block of a donated input, which joins `given`, for a result to be computed in. If the call reads it elsewhere too, or others may share it, it is a copy. */
  #takeOver(input: number, leaves: Leaves, frame: number, given: Storage[]): Block {
    const heap = this.#heap;
    const { word, bytes } = this.#layout.inputs[input];
    const storage = leaves[this.#manifest.inputs[input].leaf] as Storage;
    const block = storage.block as Block;
    if (!storage.buffer && leaves.indexOf(storage) === leaves.lastIndexOf(storage)) {
      given.push(storage);
      return block;
    }
    const copy = this.#allocate(bytes);
    heap.view("uint8").copyWithin(copy.address, block.address, block.address + bytes);
    heap.words[frame / 4 + word] = copy.address;
    return copy;
  }

  /** Starts a call: pins what it needs, frees what the last one left, and gives the address of its frame. */
  #reserve(leaves: Leaves): number {
    const heap = this.#heap;
    const call = ++heap.call;
    for (const leaf of leaves) if (typeof leaf !== "number") leaf.pin(heap);
    if (heap.workspace) heap.workspace.lastCall = call;
    // They would have to go some time, and now their memory is still in the cache for this call to reuse.
    if (this.#recent.length > 0) {
      for (const block of this.#recent) if (block.lastCall !== call && !block.lasting) heap.evict(block);
      this.#recent = this.#recent.filter((block) => block.live && !block.lasting);
    }
    this.#calls++;
    if (this.#grown.size > 0) this.#evictIdleBuffers();

    this.#program.weights.place?.();
    if (!heap.workspace?.live || heap.workspace.bytes < this.#layout.bytes) {
      if (heap.workspace) heap.free(heap.workspace);
      heap.workspace = heap.allocate(this.#layout.bytes);
    }
    return heap.workspace.address;
  }

  #evictIdleBuffers(): void {
    for (const [block, lastAppend] of this.#grown) {
      if (this.#calls - lastAppend > IDLE_CALLS && block.lastCall !== this.#heap.call) this.#heap.evict(block);
      if (!block.live) this.#grown.delete(block);
    }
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
