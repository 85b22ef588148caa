import { copyOf, type DType, type TypedArray, viewOf } from "./arrays.ts";
import { TracefuseError } from "./errors.ts";
import type { GrowingBuffer } from "./wasm/growing-buffer.ts";
import { type Heap, type HeapBlock, recordReload } from "./wasm/heap.ts";

function pinOrEvict(heap: Heap, block: HeapBlock): void {
  if (block.heap === heap) block.lastCall = heap.call;
  else block.heap.evict(block);
}

/** The inputs that a running recipe has recreated so far, keyed by the recipe or snapshot that each came from. */
export type Temporaries = Map<object, Storage>;

/** How to compute a result again, so that the heap need not save it. See `jit/recompute.ts`. */
export interface Recipe {
  /** Computes the result, in a block of its own. */
  run(temporaries?: Temporaries): Storage;
  /** The recipes of its inputs, of their inputs, and so on. `run` runs each once. */
  readonly steps: readonly Recipe[];
  /** The time of its own call, without those steps. */
  readonly ownCostMs: number;
  /** Whether running it, with all its steps, is faster than copying the result. */
  readonly beatsCopy: boolean;
  /** The arrays and weights that it keeps alive. */
  readonly retained: readonly { readonly byteLength: number }[];
}

/**
 * The immutable elements of a tensor. They are in a JavaScript array, in a block of wasm memory, or in a prefix of a
 * growing buffer. If the block was dropped, they are nowhere until a recipe computes them again.
 */
export class Storage {
  readonly dtype: DType;
  readonly length: number;
  #array: TypedArray | undefined;
  #block: HeapBlock | undefined;
  #buffer: GrowingBuffer | undefined;
  /** @internal Set only while it has neither an array nor a buffer. */
  recipe: Recipe | undefined;
  /**
   * @internal How many running calls read it. A call cannot stop to run a recipe, so meanwhile eviction saves a copy.
   */
  readers = 0;
  #wasRead = false;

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
  get block(): HeapBlock | undefined {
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

  /**
   * @internal Must precede each read. If the heap has dropped the elements, this runs compiled code to recompute them.
   */
  restore(): void {
    this.#wasRead = true;
    if (!this.recipe || this.#block?.live) return;
    const result = this.recipe.run();
    const block = result.block as HeapBlock;
    result.surrenderBlock();
    this.adoptBlock(block);
  }

  /** Returns the elements, without a copy if they are contiguous. Valid until the next compiled call or `view`. */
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

  /** @internal Keeps the elements in `block` until the heap evicts it. */
  adoptBlock(block: HeapBlock): void {
    recordReload(this.#block);
    this.#block = block;
    // With nothing to save, the block must not keep this storage and its array alive.
    block.onEvict = this.#array || this.#buffer ? undefined : () => this.#saveBeforeEviction();
  }

  #saveBeforeEviction(): void {
    const mayDrop = this.recipe && this.readers === 0 && (this.recipe.beatsCopy || this.#wasRead);
    if (!mayDrop) this.array();
  }

  /**
   * @internal Moves the block to a new storage, and leaves this one with only its recipe. That makes the reshape in
   * `x.add(1).reshape(shape)` free. It returns `undefined` if the result has been read, since it may be read again.
   */
  handOver(): Storage | undefined {
    if (!this.recipe || this.#wasRead || !this.#block?.live) return undefined;
    const successor = new Storage(this.dtype, this.length);
    successor.recipe = this.recipe;
    successor.adoptBlock(this.#block);
    this.#block = undefined;
    return successor;
  }

  /** @internal Becomes a prefix of `buffer`, which must hold its elements and must have taken over any block it had. */
  attachTo(buffer: GrowingBuffer): this {
    this.#buffer?.release();
    this.#block = this.recipe = undefined;
    this.#buffer = buffer;
    buffer.users++;
    return this;
  }

  /**
   * @internal Protects its blocks in `heap` from eviction during the running call, and evicts those in any other heap.
   */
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
    return !this.#array && !this.#block && !this.#buffer && !this.recipe;
  }

  dispose(): void {
    this.#block?.heap.free(this.#block);
    this.#buffer?.release();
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
