import { copyOf, type DType, type TypedArray, viewOf } from "./arrays.ts";
import { TracefuseError } from "./errors.ts";
import type { GrowingBuffer } from "./wasm/growing-buffer.ts";
import { type Block, type Heap, noteReturn } from "./wasm/heap.ts";

function pinOrEvict(heap: Heap, block: Block): void {
  if (block.heap === heap) block.lastCall = heap.call;
  else block.heap.evict(block);
}

/** How to compute a result again, so that the heap need not save it. See `jit/recompute.ts`. */
export interface Recipe {
  /** The result, in a block of its own. */
  run(): Storage;
  readonly costMs: number;
  /** How many compiled calls `run` makes. */
  readonly calls: number;
  /** The arrays and weights that it keeps alive, and the bytes of each. */
  readonly retained: ReadonlyMap<object, number>;
}

/**
 * The elements of a tensor: in the JavaScript heap, in a block of wasm memory, at the start of a growing buffer, or
 * nowhere until a recipe computes them again. They never change.
 */
export class Storage {
  readonly dtype: DType;
  readonly length: number;
  #array: TypedArray | undefined;
  #block: Block | undefined;
  #buffer: GrowingBuffer | undefined;
  /** @internal Set only while it has neither an array nor a buffer. */
  recipe: Recipe | undefined;
  /** @internal How many running calls read it. They cannot stop to run a recipe, so until they end, evicting it saves it. */
  readers = 0;

  constructor(dtype: DType, length: number, array?: TypedArray) {
    this.dtype = dtype;
    this.length = length;
    this.#array = array;
  }

  get device(): "cpu" | "webgpu" {
    return "cpu";
  }

  /** A copy of the elements, from wherever they are. */
  async read(): Promise<TypedArray> {
    return copyOf(this.dtype, this.view());
  }

  /** @internal The block that holds the elements at present, in row-major order, if any. */
  get block(): Block | undefined {
    if (this.#block?.live) return this.#block;
    return this.#buffer?.isContiguous(this.length) ? this.#buffer.block : undefined;
  }

  /** @internal The buffer that this is a prefix of, if any. Other storages may share it. */
  get buffer(): GrowingBuffer | undefined {
    return this.#buffer;
  }

  /** @internal The elements, if they are in an array already that nobody will write to. */
  get immutableArray(): TypedArray | undefined {
    return this.#array;
  }

  /** @internal Computes the elements again if the heap has dropped them. That is a compiled call. */
  restore(): void {
    if (!this.recipe || this.#block?.live) return;
    const result = this.recipe.run();
    const block = result.block as Block;
    result.surrenderBlock();
    this.settle(block);
  }

  /** The elements, where they are if they are in one piece. The view is good until the next compiled call or `view`. */
  view(): TypedArray {
    if (this.#array) return this.#array;
    if (this.#buffer) return this.#buffer.prefix(this.length);
    this.restore();
    if (!this.#block) throw new TracefuseError("disposed-tensor", "This tensor has been disposed.");
    return viewOf(this.dtype, this.#block.heap.memory.buffer, this.#block.address, this.length);
  }

  /** The elements, in an array that stays valid and that nobody may write to. */
  array(): TypedArray {
    this.#array ??= copyOf(this.dtype, this.view());
    this.recipe = undefined;
    if (this.#block) this.#block.onEvict = undefined;
    return this.#array;
  }

  /** @internal Takes `block` as a home until the heap wants it back. */
  settle(block: Block): void {
    noteReturn(this.#block);
    this.#block = block;
    // With nothing to save, the block must not keep this storage and its array alive.
    block.onEvict = this.#array || this.#buffer ? undefined : () => this.#save();
  }

  #save(): void {
    if (!this.recipe || this.readers > 0) this.array();
  }

  /** @internal Becomes a prefix of `buffer`, which must hold its elements. Any block of its own must be that buffer's by now. */
  join(buffer: GrowingBuffer): this {
    this.#buffer?.leave();
    this.#block = this.recipe = undefined;
    this.#buffer = buffer;
    buffer.users++;
    return this;
  }

  /** @internal Keeps what it has in `heap` there during the running call, and takes out what it has in any other. */
  pin(heap: Heap): void {
    if (this.#block) pinOrEvict(heap, this.#block);
    if (this.#buffer?.block) pinOrEvict(heap, this.#buffer.block);
  }

  /** Disposes of this storage, and leaves its block to the caller to overwrite. It must not be a prefix of a buffer. */
  surrenderBlock(): void {
    if (this.#block) this.#block.onEvict = undefined;
    this.#block = this.#array = this.recipe = undefined;
  }

  get disposed(): boolean {
    return !this.#array && !this.#block && !this.#buffer;
  }

  dispose(): void {
    this.#block?.heap.free(this.#block);
    this.#buffer?.leave();
    this.#block = this.#array = this.#buffer = this.recipe = undefined;
  }
}

/** A caller's typed array, for the length of one call. The caller may change it afterwards. */
export class BorrowedStorage extends Storage {
  /** @internal */
  override get immutableArray(): undefined {
    return undefined;
  }
}
