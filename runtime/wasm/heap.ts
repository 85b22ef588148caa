import { ARRAY_TYPES, type DType, type TypedArray } from "../arrays.ts";
import { growTo, MARGIN, MAX_MEMORY_BYTES, roundUp } from "./memory.ts";

/** A range of the heap. */
export interface Block {
  readonly heap: Heap;
  readonly address: number;
  readonly bytes: number;
  /** The number of the last call that used it. A block of the running call is never evicted. */
  lastCall: number;
  /** False once the heap has taken it back. */
  live: boolean;
  /** Set once it has been updated in place: it is state that will be back, and goes only when the heap is short of room. */
  lasting?: boolean;
  /** Set if it was evicted to make room for others. */
  crowdedOut?: boolean;
  /** Saves what the block holds, just before the heap takes it back. */
  onEvict?: () => void;
}

// Beyond four times what the largest call has needed, blocks of earlier calls may take this much before any is evicted.
const SPARE_BYTES = 32 * 2 ** 20;

// What is used again and again may take this much, however little one call needs.
const MOST_RECURRING_BYTES = 2 ** 30;

/**
 * Notes that what `evicted` held is wanted again. If it was crowded out, then the budget grows to hold it. Otherwise functions
 * that take turns would evict each other's weights, and copy them back in at every call.
 */
export function noteReturn(evicted: Block | undefined): void {
  if (!evicted?.crowdedOut) return;
  evicted.crowdedOut = false;
  const { heap, bytes } = evicted;
  if (heap.budget + bytes <= MOST_RECURRING_BYTES) heap.budget += bytes;
}

/**
 * The blocks of one wasm memory. Under `jit` it is a cache: any block can be evicted, so nothing depends on finalizers,
 * which never run in a synchronous loop.
 */
export class Heap {
  readonly memory: WebAssembly.Memory;
  /** The whole memory as 32-bit words. It is good until the next allocation. */
  words: Uint32Array;
  /** The frame and scratch space of whichever call is running. */
  workspace: Block | undefined;
  /** The number of the running call. */
  call = 0;
  /** The bytes that blocks may take before any is evicted. */
  budget = SPARE_BYTES;
  readonly #blocks = new Set<Block>();
  /** The gaps below `#top`, by address. */
  readonly #gaps: { address: number; bytes: number }[] = [];
  #views: Partial<Record<DType, TypedArray>> = {};
  #top = MARGIN;
  /** The highest that `#top` has been. */
  #touched = 0;
  #used = 0;
  /** The end of what may be allocated, once the memory is pinned. */
  #limit = Infinity;

  constructor(memory: WebAssembly.Memory) {
    this.memory = memory;
    this.words = new Uint32Array(memory.buffer);
  }

  /** The whole memory as elements of `dtype`. It is good until the next allocation. */
  view(dtype: DType): TypedArray {
    this.#views[dtype] ??= new ARRAY_TYPES[dtype](this.memory.buffer);
    return this.#views[dtype];
  }

  /** Makes room in the budget for a call that needs `bytes` in all. */
  expect(bytes: number): void {
    this.budget = Math.max(this.budget, Math.min(SPARE_BYTES + 4 * bytes, 2 ** 30 + bytes));
  }

  /** Whether `bytes` fit, if need be by growing. */
  hasRoom(bytes: number): boolean {
    return this.#top + bytes <= this.#limit || this.#gaps.some((gap) => gap.bytes >= bytes);
  }

  /**
   * Makes room for `bytes`, for views that must stay valid. Growing would detach those, so the memory grows now by as
   * much of `spare` as the host gives, and then no more. A shared memory keeps its views when it grows.
   */
  pin(bytes: number, spare: number): void {
    if (this.#limit < Infinity) return;
    this.#growTo(this.#top + bytes);
    if (this.memory.buffer[Symbol.toStringTag] !== "ArrayBuffer") return;
    for (let extra = spare; extra >= 1; extra /= 2) {
      try {
        this.#growTo(Math.min(this.#top + bytes + extra, MAX_MEMORY_BYTES - MARGIN));
        break;
      } catch {
        // The host has less.
      }
    }
    this.#limit = this.memory.buffer.byteLength - MARGIN;
  }

  /** Grows the memory once for `bytes` that are about to be allocated. Each growth costs a system call and some collecting. */
  growAhead(bytes: number): void {
    try {
      this.#growTo(this.#top + bytes);
    } catch {
      // They may fit in gaps, or after an eviction.
    }
  }

  allocate(size: number): Block {
    const bytes = roundUp(Math.max(size, 1));
    if (this.#used + bytes > this.budget) this.#evictDownTo(this.budget * 0.75 - bytes);
    let address: number;
    try {
      address = this.#take(bytes);
    } catch {
      this.#evictDownTo(0);
      address = this.#take(bytes);
    }
    const block = { heap: this, address, bytes, lastCall: this.call, live: true };
    this.#blocks.add(block);
    this.#used += bytes;
    return block;
  }

  /** A block of zeros. Memory that was never used is zero already, and writing there would make the host commit its pages. */
  allocateZeroed(size: number): Block {
    const touched = this.#touched;
    const block = this.allocate(size);
    this.words.fill(0, block.address / 4, Math.min(block.address + block.bytes, touched) / 4);
    return block;
  }

  /** Takes `block` out of the cache, so that it is neither evicted nor counted in the budget. Gives the function that frees it. */
  exempt(block: Block): () => void {
    this.#blocks.delete(block);
    this.#used -= block.bytes;
    return () => {
      this.#blocks.add(block);
      this.#used += block.bytes;
      this.free(block);
    };
  }

  /** Evicts every block and lets go of the memory, which a tensor that once had a block would otherwise keep alive. */
  close(): void {
    this.evictAll();
    this.#views = {};
    Object.assign(this, { memory: undefined, words: undefined });
  }

  /** Evicts every block, those of the running call too, so that it can begin again without gaps. */
  evictAll(): void {
    for (const block of this.#blocks) this.evict(block);
  }

  evict(block: Block): void {
    block.onEvict?.();
    this.free(block);
  }

  free(block: Block): void {
    if (!this.#blocks.delete(block)) return;
    block.live = false;
    block.onEvict = undefined;
    this.#used -= block.bytes;
    const gaps = this.#gaps;
    let { address, bytes } = block;
    let i = gaps.findLastIndex((gap) => gap.address < address) + 1;
    if (gaps[i]?.address === address + bytes) bytes += gaps.splice(i, 1)[0].bytes;
    if (i > 0 && gaps[i - 1].address + gaps[i - 1].bytes === address) {
      const [before] = gaps.splice(--i, 1);
      address = before.address;
      bytes += before.bytes;
    }
    if (address + bytes === this.#top) this.#top = address;
    else gaps.splice(i, 0, { address, bytes });
  }

  #growTo(end: number): void {
    if (end + MARGIN <= this.words.byteLength) return;
    growTo(this.memory, end);
    this.words = new Uint32Array(this.memory.buffer);
    this.#views = {};
  }

  #take(bytes: number): number {
    const i = this.#gaps.findIndex((gap) => gap.bytes >= bytes);
    if (i < 0) {
      this.#growTo(this.#top + bytes);
      this.#top += bytes;
      this.#touched = Math.max(this.#touched, this.#top);
      return this.#top - bytes;
    }
    const gap = this.#gaps[i];
    if (gap.bytes === bytes) this.#gaps.splice(i, 1);
    else this.#gaps[i] = { address: gap.address + bytes, bytes: gap.bytes - bytes };
    return gap.address;
  }

  #evictDownTo(bytes: number): void {
    for (const block of [...this.#blocks].sort((a, b) => a.lastCall - b.lastCall)) {
      if (this.#used <= bytes || block.lastCall === this.call) return;
      block.crowdedOut = true;
      this.evict(block);
    }
  }
}
