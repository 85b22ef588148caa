import { ARRAY_TYPES, bytesPerElement, type DType, type TypedArray, viewOf } from "../arrays.ts";
import type { Block } from "./heap.ts";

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

/** How a buffer differs from the `successor` that took its memory: its rows had the elements `saved`, from `first` on. */
interface Patch {
  readonly successor: GrowingBuffer;
  readonly first: number;
  readonly saved: TypedArray;
}

/**
 * The memory of tensors that extend one another along an axis. It has a row for each index of the axes before that one,
 * and each tensor is the same part of every row:
 *
 *     a b c d . . . .     mark 4, capacity 8
 *     e f g h . . . .     [[a, b], [e, f]] and [[a, b, c, d], [e, f, g, h]] are both prefixes
 *
 * Nothing before the mark changes while a tensor covers it. Like any block it can be evicted, to the JavaScript heap.
 */
export class GrowingBuffer {
  readonly dtype: DType;
  readonly rows: number;
  /** How many elements of each row are written. */
  mark = 0;
  /** How many elements each row has room for. */
  capacity = 0;
  /** How many storages are prefixes of it, and not disposed. A buffer that it is the successor of counts too. */
  users = 0;
  /** The number of the last call that appended to it. */
  lastAppend = 0;
  block: Block | undefined;
  #array: TypedArray | undefined;
  #patch: Patch | undefined;
  /** How many elements of each row the chain of patches that ends at this buffer has saved. */
  #chainLength = 0;

  constructor(dtype: DType, rows: number) {
    this.dtype = dtype;
    this.rows = rows;
  }

  /** All its rows. The view is good until the next allocation. */
  elements(): TypedArray {
    const { block } = this;
    if (!block) return this.#array ?? this.#rebuild();
    return viewOf(this.dtype, block.heap.memory.buffer, block.address, this.rows * this.capacity);
  }

  bytesAt(capacity: number): number {
    return this.rows * capacity * bytesPerElement(this.dtype);
  }

  /** Whether the prefix of `length` elements in all has no gaps. */
  isContiguous(length: number): boolean {
    return this.rows === 1 || length === this.rows * this.capacity;
  }

  /** The prefix of `length` elements in all, in row-major order: a view if it has no gaps, or else a copy. */
  prefix(length: number): TypedArray {
    if (this.isContiguous(length)) return this.elements().subarray(0, length);
    return this.#compacted(length / this.rows);
  }

  #compacted(rowLength: number): TypedArray {
    const array = new ARRAY_TYPES[this.dtype](this.rows * rowLength);
    copyRows(this.elements(), this.capacity, array, rowLength, this.rows, rowLength);
    return array;
  }

  /** Moves to `block`, which has rows of `capacity` elements, with the first `kept` of each. Every prefix moves with it. */
  moveTo(block: Block, capacity: number, kept: number): void {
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
   * A buffer that takes the memory of this one, and may overwrite each row from `first` on. This one keeps only those
   * elements, and is rebuilt if it is ever read. It must be in a block.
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
    successor.moveTo(this.block as Block, capacity, 0);
    successor.mark = mark;
    this.block = undefined;
    this.capacity = mark;
    return successor;
  }

  /** Undoes the patches between this buffer and the last successor, from the last to the first, in a copy. */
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

  /** One storage fewer is a prefix of it. */
  leave(): void {
    // A chain of successors may be very long, so this must not recurse.
    for (let buffer: GrowingBuffer | undefined = this; buffer && --buffer.users === 0; ) {
      const successor: GrowingBuffer | undefined = buffer.#patch?.successor;
      buffer.#patch = undefined;
      buffer.#replace(undefined);
      buffer = successor;
    }
  }

  #replace(block: Block | undefined): void {
    this.block?.heap.free(this.block);
    this.block = block;
    this.#array = undefined;
    this.#patch?.successor.leave();
    this.#patch = undefined;
  }
}
