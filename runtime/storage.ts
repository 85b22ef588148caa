import { copyOf, type DType, type TypedArray, viewOf } from "./arrays.ts";
import { TracefuseError } from "./errors.ts";
import type { Block } from "./wasm/heap.ts";

/** The elements of a tensor: in the JavaScript heap, in a block of wasm memory, or in both. They never change. */
export class Storage {
  readonly dtype: DType;
  readonly length: number;
  #array: TypedArray | undefined;
  #block: Block | undefined;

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

  /** @internal The block that holds the elements at present, if any. */
  get block(): Block | undefined {
    return this.#block?.live ? this.#block : undefined;
  }

  /** The elements where they are. The view is good until the next compiled call. */
  view(): TypedArray {
    if (this.#array) return this.#array;
    if (!this.#block) throw new TracefuseError("disposed-tensor", "This tensor has been disposed.");
    return viewOf(this.dtype, this.#block.heap.memory.buffer, this.#block.address, this.length);
  }

  /** The elements, in an array that stays valid and that nobody may write to. */
  array(): TypedArray {
    this.#array ??= copyOf(this.dtype, this.view());
    if (this.#block) this.#block.onEvict = undefined;
    return this.#array;
  }

  /** @internal Takes `block` as a home until the heap wants it back. */
  settle(block: Block): void {
    this.#block = block;
    // With nothing to save, the block must not keep this storage and its array alive.
    block.onEvict = this.#array ? undefined : () => void this.array();
  }

  /** Disposes of this storage, and leaves its block to the caller to overwrite. Its array may be shared, but a block never is. */
  surrenderBlock(): void {
    if (this.#block) this.#block.onEvict = undefined;
    this.#block = this.#array = undefined;
  }

  get disposed(): boolean {
    return !this.#array && !this.#block;
  }

  dispose(): void {
    this.#block?.heap.free(this.#block);
    this.#block = this.#array = undefined;
  }
}
