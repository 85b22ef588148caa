import { ARRAY_TYPES, type DType, type TypedArray } from "../arrays.ts";
import { growTo, MARGIN, MAX_MEMORY_BYTES, roundUp } from "./memory.ts";

/** A range of the heap. */
export interface HeapBlock {
  readonly heap: Heap;
  readonly address: number;
  readonly bytes: number;
  /** The number of the last call that used it. A block of the running call is never evicted. */
  lastCall: number;
  /** False once it has been freed or evicted. */
  live: boolean;
  /** Set once it has been updated in place. It is then likely to be used again, and is evicted only to make room. */
  updatedInPlace?: boolean;
  /** Set if it was evicted to make room for others. */
  evictedForRoom?: boolean;
  /** Called just before the block is evicted, to save its contents. */
  onEvict?: () => void;
}

// The budget is this much, plus four times the memory that the largest call has needed.
const SPARE_BYTES = 32 * 2 ** 20;

// Reloading evicted blocks raises the budget up to this limit.
const MAX_RECURRING_BYTES = 2 ** 30;

/**
 * Called when the contents of an evicted block are needed again. If the block was evicted to make room, the budget
 * grows to hold it. Otherwise functions that take turns would evict each other's weights, and copy them back in at
 * every call.
 */
export function recordReload(evicted: HeapBlock | undefined): void {
  if (!evicted?.evictedForRoom) return;
  evicted.evictedForRoom = false;
  const { heap, bytes } = evicted;
  if (heap.budget + bytes <= MAX_RECURRING_BYTES) heap.budget += bytes;
}

/**
 * A first-fit allocator for one wasm memory. Under `jit` it is a cache: any block can be evicted, least recently used
 * first. So nothing depends on finalizers, which never run during a synchronous loop.
 */
export class Heap {
  readonly memory: WebAssembly.Memory;
  /** The whole memory as 32-bit words. The view is valid until the next allocation. */
  words: Uint32Array;
  /** The frame and scratch space of whichever call is running. */
  workspace: HeapBlock | undefined;
  /** The number of the running call. */
  call = 0;
  /** The bytes that blocks may take before any is evicted. */
  budget = SPARE_BYTES;
  readonly #blocks = new Set<HeapBlock>();
  /** The free ranges below `#top`, by address. */
  readonly #gaps: { address: number; bytes: number }[] = [];
  #views: Partial<Record<DType, TypedArray>> = {};
  #top = MARGIN;
  /** The highest that `#top` has been. */
  #highestTop = 0;
  #used = 0;
  /** The highest address that may be allocated, once `fixSize` has been called. */
  #limit = Infinity;

  constructor(memory: WebAssembly.Memory) {
    this.memory = memory;
    this.words = new Uint32Array(memory.buffer);
  }

  /** The whole memory as elements of `dtype`. The view is valid until the next allocation. */
  view(dtype: DType): TypedArray {
    this.#views[dtype] ??= new ARRAY_TYPES[dtype](this.memory.buffer);
    return this.#views[dtype];
  }

  /** Raises the budget to suit a call that needs a total of `bytes`. */
  raiseBudget(bytes: number): void {
    this.budget = Math.max(this.budget, Math.min(SPARE_BYTES + 4 * bytes, 2 ** 30 + bytes));
  }

  /** Whether `bytes` fit, if need be by growing. */
  hasRoom(bytes: number): boolean {
    return this.#top + bytes <= this.#limit || this.#gaps.some((gap) => gap.bytes >= bytes);
  }

  /**
   * Makes room for `bytes`, and stops the memory from growing afterwards, because growing detaches all views. So it
   * grows now, by as much of `spare` as the host allows. A shared memory keeps its views when it grows, and is not
   * limited.
   */
  fixSize(bytes: number, spare: number): void {
    if (this.#limit < Infinity) return;
    this.#growTo(this.#top + bytes);
    if (this.memory.buffer[Symbol.toStringTag] !== "ArrayBuffer") return;
    for (let extra = spare; extra >= 1; extra /= 2) {
      try {
        this.#growTo(Math.min(this.#top + bytes + extra, MAX_MEMORY_BYTES - MARGIN));
        break;
      } catch {
        // The host refused, so try half as much.
      }
    }
    this.#limit = this.memory.buffer.byteLength - MARGIN;
  }

  /**
   * Grows the memory in one step for `bytes` that are about to be allocated. Each step costs a system call and a GC.
   */
  growAhead(bytes: number): void {
    try {
      this.#growTo(this.#top + bytes);
    } catch {
      // They may fit in gaps, or after an eviction.
    }
  }

  allocate(size: number): HeapBlock {
    const bytes = roundUp(Math.max(size, 1));
    if (this.#used + bytes > this.budget) this.#evictDownTo(this.budget * 0.75 - bytes);
    let address: number;
    try {
      address = this.#findSpace(bytes);
    } catch {
      this.#evictDownTo(0);
      address = this.#findSpace(bytes);
    }
    const block = { heap: this, address, bytes, lastCall: this.call, live: true };
    this.#blocks.add(block);
    this.#used += bytes;
    return block;
  }

  /**
   * Allocates a zeroed block. Memory that was never used is skipped: writing it would make the host commit its pages.
   */
  allocateZeroed(size: number): HeapBlock {
    const highestTop = this.#highestTop;
    const block = this.allocate(size);
    this.words.fill(0, block.address / 4, Math.min(block.address + block.bytes, highestTop) / 4);
    return block;
  }

  /** Exempts `block` from eviction and from the budget. Returns the function that frees it. */
  exempt(block: HeapBlock): () => void {
    this.#blocks.delete(block);
    this.#used -= block.bytes;
    return () => {
      this.#blocks.add(block);
      this.#used += block.bytes;
      this.free(block);
    };
  }

  /** Evicts every block and drops the memory. Any tensor that once had a block would otherwise keep it alive. */
  close(): void {
    this.evictAll();
    this.#views = {};
    Object.assign(this, { memory: undefined, words: undefined });
  }

  /** Evicts every block, even those of the running call, so that the call can be retried without fragmentation. */
  evictAll(): void {
    for (const block of this.#blocks) this.evict(block);
  }

  evict(block: HeapBlock): void {
    block.onEvict?.();
    this.free(block);
  }

  free(block: HeapBlock): void {
    if (!this.#blocks.delete(block)) return;
    block.live = false;
    block.onEvict = undefined;
    this.#used -= block.bytes;
    const gaps = this.#gaps;
    let { address, bytes } = block;
    // Merge the range with the gaps on either side of it.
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

  #findSpace(bytes: number): number {
    const i = this.#gaps.findIndex((gap) => gap.bytes >= bytes);
    if (i < 0) {
      this.#growTo(this.#top + bytes);
      this.#top += bytes;
      this.#highestTop = Math.max(this.#highestTop, this.#top);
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
      block.evictedForRoom = true;
      this.evict(block);
    }
  }
}
