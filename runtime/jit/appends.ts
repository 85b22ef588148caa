import { bytesPerElement, copyOf, elementCount } from "../arrays.ts";
import type { ResidentAppend } from "../manifest.ts";
import type { Sizes } from "../sizes.ts";
import { Storage } from "../storage.ts";
import { copyRows, GrowingBuffer } from "../wasm/growing-buffer.ts";
import type { Block } from "../wasm/heap.ts";

// Finds the memory for results that extend an argument. Appending to a tensor that ends at the mark of its buffer happens
// in place. Appending to any other tensor starts a new buffer with a copy of it, so no tensor ever changes.

/** One append of one call. Its lengths count entries along the axis that grows. */
export class PendingAppend {
  readonly append: ResidentAppend;
  readonly #past: Storage;
  readonly #rows: number;
  /** The elements of one entry in one row. */
  readonly #width: number;
  readonly #before: number;
  readonly #after: number;
  /** Where the new entries of each example go, if for some example that is not at the end. */
  readonly #starts: Int32Array | undefined;

  /** `past` has `before` entries, and the result has `shape`. */
  constructor(append: ResidentAppend, past: Storage, before: number, shape: readonly number[], starts?: Int32Array) {
    const { axis } = append;
    this.append = append;
    this.#past = past;
    this.#rows = elementCount(shape.slice(0, axis));
    this.#width = elementCount(shape.slice(axis + 1));
    this.#before = before;
    this.#after = shape[axis];
    this.#starts = starts?.some((start) => start !== this.#before) ? starts : undefined;
  }

  /** The least memory that the result takes. */
  get bytes(): number {
    return this.#rows * this.#after * this.#width * bytesPerElement(this.#past.dtype);
  }

  /** The buffer of the past, if the new entries can follow it there without any tensor noticing. */
  #ownBuffer(): GrowingBuffer | undefined {
    const { buffer } = this.#past;
    if (!buffer || buffer.rows !== this.#rows || this.#past.length === 0) return undefined;
    return buffer.mark === this.#before * this.#width || buffer.users === 1 ? buffer : undefined;
  }

  /**
   * The capacity that suits it. A copy gets no room to spare, since most are never appended to. A buffer that is full
   * doubles, unless memory is `tight`.
   */
  wantedCapacity(tight: boolean): number {
    const buffer = this.#ownBuffer();
    if (!buffer || tight) return this.#after;
    const room = buffer.block ? Math.floor(buffer.capacity / this.#width) : 0;
    return room >= this.#after ? room : 2 * this.#after;
  }

  /** The result, in a buffer of `capacity` entries that holds the past. `call` is the number of the running call. */
  claim(capacity: number, call: number, allocate: (bytes: number) => Block): Storage {
    const rowCapacity = capacity * this.#width;
    const written = this.#before * this.#width;
    const own = this.#ownBuffer();
    // Another append of this call may have been given the same buffer.
    const inPlace = own !== undefined && own.lastAppend !== call;
    let buffer = inPlace ? own : new GrowingBuffer(this.#past.dtype, this.#rows);
    if (!buffer.block || buffer.capacity !== rowCapacity) {
      buffer.moveTo(allocate(buffer.bytesAt(rowCapacity)), rowCapacity, inPlace ? written : 0);
    }
    buffer.mark = written;
    if (inPlace) (buffer.block as Block).lasting = true;
    else this.#copyPast(buffer);
    const starts = this.#starts;
    if (starts) {
      // The new entries of an example with padding overwrite that padding, which the past must keep.
      const lowest = starts.reduce((a, b) => Math.min(a, b), this.#before);
      if (inPlace) buffer = buffer.handOver(lowest * this.#width);
      this.#clearPadding(buffer, starts);
    }
    buffer.mark = this.#after * this.#width;
    buffer.lastAppend = call;
    return new Storage(buffer.dtype, this.#rows * buffer.mark).join(buffer);
  }

  /** Takes back what `claim` gave, after a call that failed. The past can then be appended to again. */
  undo(result: Storage): void {
    (result.buffer as GrowingBuffer).mark = this.#before * this.#width;
    result.dispose();
  }

  #copyPast(buffer: GrowingBuffer): void {
    const rows = this.#rows;
    const length = this.#before * this.#width;
    const source = this.#past.buffer?.rows === rows ? this.#past.buffer : undefined;
    const target = buffer.elements();
    copyRows(
      source?.elements() ?? this.#past.view(),
      source?.capacity ?? length,
      target,
      buffer.capacity,
      rows,
      length,
    );
  }

  /** Zeroes each example from its start to the mark. The function itself writes only as many entries as are new. */
  #clearPadding(buffer: GrowingBuffer, starts: Int32Array): void {
    const { rows, capacity, mark } = buffer;
    const elements = buffer.elements();
    for (let row = 0; row < rows; row++) {
      const start = starts[Math.floor((row * starts.length) / rows)];
      elements.fill(0, row * capacity + start * this.#width, row * capacity + mark);
    }
  }
}

/** `sizes` and a value for each named capacity: the largest that any append of that name wants. */
export function withCapacities(sizes: Sizes, pending: readonly PendingAppend[], tight: boolean): Sizes {
  const all = new Map(sizes);
  for (const each of pending) {
    const name = each.append.capacity;
    all.set(name, Math.max(all.get(name) ?? 0, each.wantedCapacity(tight)));
  }
  return all;
}

/** A second storage for the elements of `input`, which the running call has brought in. Either can be disposed alone. */
export function aliasOf(input: Storage): Storage {
  const { dtype, length, block } = input;
  if (block && block !== input.buffer?.block) {
    const buffer = new GrowingBuffer(dtype, 1);
    buffer.moveTo(block, length, 0);
    buffer.mark = length;
    input.join(buffer);
  }
  // It is small, or it would have a block. Its array may be one that the caller goes on to change.
  if (!input.buffer) return new Storage(dtype, length, copyOf(dtype, input.view()));
  return new Storage(dtype, length).join(input.buffer);
}
