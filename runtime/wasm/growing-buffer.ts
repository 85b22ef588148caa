import { ARRAY_TYPES, bytesPerElement, type DType, type TypedArray, viewOf } from "../arrays.ts";
import type { HeapBlock } from "./heap.ts";

// Below this many elements, a loop copies a row faster than a view and a call of `set` do.
const SHORT_ROW = 32;

/** Copies the first `length` elements of each of `rows` rows. Rows begin `fromStride` and `toStride` elements apart. */
export function copyRows(
  from: TypedArray,
  fromStride: number,
  to: TypedArray,
  toStride: number,
  rows: number,
  length: number,
): void {
  if (length >= SHORT_ROW) {
    for (let row = 0; row < rows; row++) {
      to.set(from.subarray(row * fromStride, row * fromStride + length), row * toStride);
    }
    return;
  }
  for (let row = 0; row < rows; row++) {
    for (let i = 0; i < length; i++) to[row * toStride + i] = from[row * fromStride + i];
  }
}

/**
 * An undo record. `successor` took over a buffer's memory, and may overwrite each row from the element `first` on.
 * `saved` holds what the rows had there.
 */
interface Patch {
  readonly successor: GrowingBuffer;
  readonly first: number;
  readonly saved: TypedArray;
}

/**
 * The memory shared by tensors that extend one another along an axis, such as the steps of a key-value cache. It has a
 * row for each index of the earlier axes, and each tensor is a prefix of every row:
 *
 *     a b c d . . . .     mark 4, capacity 8
 *     e f g h . . . .     [[a, b], [e, f]] and [[a, b, c, d], [e, f, g, h]] are both prefixes
 *
 * An element never changes while a tensor covers it. Like any block, the buffer can be evicted to the JavaScript heap.
 */
export class GrowingBuffer {
  readonly dtype: DType;
  readonly rows: number;
  /** The high-water mark: how many elements of each row have been written. */
  mark = 0;
  /** How many elements each row has room for. */
  capacity = 0;
  /** The reference count: the live storages that are prefixes of it, plus any buffer that has a patch against it. */
  users = 0;
  /** The number of the last call that appended to it. */
  lastAppend = 0;
  block: HeapBlock | undefined;
  #array: TypedArray | undefined;
  #patch: Patch | undefined;
  /** How many elements of each row the chain of patches that ends at this buffer has saved. */
  #chainLength = 0;

  constructor(dtype: DType, rows: number) {
    this.dtype = dtype;
    this.rows = rows;
  }

  /** Returns all rows, with their unused capacity. The view is valid until the next allocation. */
  elements(): TypedArray {
    const { block } = this;
    if (!block) return this.#array ?? this.#rebuild();
    return viewOf(this.dtype, block.heap.memory.buffer, block.address, this.rows * this.capacity);
  }

  bytesAt(capacity: number): number {
    return this.rows * capacity * bytesPerElement(this.dtype);
  }

  /** Whether a prefix with a total of `length` elements has no gaps between its rows. */
  isContiguous(length: number): boolean {
    return this.rows === 1 || length === this.rows * this.capacity;
  }

  /** Returns the prefix with a total of `length` elements: a view if it is contiguous, or else a copy. */
  prefix(length: number): TypedArray {
    if (this.isContiguous(length)) return this.elements().subarray(0, length);
    return this.#compacted(length / this.rows);
  }

  #compacted(rowLength: number): TypedArray {
    const array = new ARRAY_TYPES[this.dtype](this.rows * rowLength);
    copyRows(this.elements(), this.capacity, array, rowLength, this.rows, rowLength);
    return array;
  }

  /** Moves to `block`, whose rows have `capacity` elements, and copies the first `kept` elements of each row. */
  moveTo(block: HeapBlock, capacity: number, kept: number): void {
    if (kept > 0) {
      const target = viewOf(this.dtype, block.heap.memory.buffer, block.address, this.rows * capacity);
      copyRows(this.elements(), this.capacity, target, capacity, this.rows, kept);
    }
    this.#replace(block);
    this.capacity = capacity;
    block.onEvict = () => {
      this.#array = this.#compacted(this.mark);
      this.capacity = this.mark;
      this.block = undefined;
    };
  }

  /**
   * Returns a new buffer that takes over this one's block, and may overwrite each row from the element `first` on. This
   * buffer keeps a patch of only those elements, and is rebuilt from it if it is ever read again.
   */
  handOver(first: number): GrowingBuffer {
    const { rows, mark, capacity } = this;
    const successor = new GrowingBuffer(this.dtype, rows);
    // An old tensor keeps every later patch alive, so a chain is cut once it would hold more than a copy.
    const chainLength = this.#chainLength + mark - first;
    if (chainLength > mark) {
      this.#array = this.#compacted(mark);
    } else {
      const saved = new ARRAY_TYPES[this.dtype](rows * (mark - first));
      copyRows(this.elements().subarray(first), capacity, saved, mark - first, rows, mark - first);
      this.#patch = { successor, first, saved };
      successor.#chainLength = chainLength;
      successor.users++;
    }
    successor.moveTo(this.block as HeapBlock, capacity, 0);
    successor.mark = mark;
    this.block = undefined;
    this.capacity = mark;
    return successor;
  }

  /** Copies the newest successor, and applies the patches to the copy from the newest to the oldest. */
  #rebuild(): TypedArray {
    const { rows, mark } = this;
    const patches: Patch[] = [];
    let last: GrowingBuffer = this;
    for (; last.#patch; last = last.#patch.successor) patches.push(last.#patch);
    const array = last.#compacted(mark);
    for (const { first, saved } of patches.reverse()) {
      const stride = saved.length / rows;
      if (first < mark) copyRows(saved, stride, array.subarray(first), mark, rows, Math.min(stride, mark - first));
    }
    this.#replace(undefined);
    this.#array = array;
    return array;
  }

  /** Drops one reference, and frees the memory with the last. */
  release(): void {
    // A chain of successors may be very long, so this must not recurse.
    for (let buffer: GrowingBuffer | undefined = this; buffer && --buffer.users === 0; ) {
      const successor: GrowingBuffer | undefined = buffer.#patch?.successor;
      buffer.#patch = undefined;
      buffer.#replace(undefined);
      buffer = successor;
    }
  }

  #replace(block: HeapBlock | undefined): void {
    this.block?.heap.free(this.block);
    this.block = block;
    this.#array = undefined;
    this.#patch?.successor.release();
    this.#patch = undefined;
  }
}
