import { copyOf } from "../arrays.ts";
import { Storage } from "../storage.ts";
import { copyRows, GrowingBuffer } from "../wasm/growing-buffer.ts";
import type { HeapBlock } from "../wasm/heap.ts";
import { PendingAppend } from "./pending-append.ts";

/** An append on wasm. A full buffer moves to a larger block, and all its prefixes move with it. */
export class WasmAppend extends PendingAppend {
  #appendableBuffer(): GrowingBuffer | undefined {
    return this.canFollow(this.past.buffer) ? this.past.buffer : undefined;
  }

  protected rowCapacity(): number | undefined {
    const buffer = this.#appendableBuffer();
    return buffer && (buffer.block ? buffer.capacity : 0);
  }

  /**
   * Returns the result's storage, in a buffer of `capacity` entries that holds the past. `call` is the number of the
   * running call.
   */
  claim(capacity: number, call: number, allocate: (bytes: number) => HeapBlock): Storage {
    const rowCapacity = capacity * this.width;
    const written = this.pastLength * this.width;
    const existing = this.#appendableBuffer();
    // Another append of this call may have been given the same buffer.
    const inPlace = existing !== undefined && existing.lastAppend !== call;
    let buffer = inPlace ? existing : new GrowingBuffer(this.past.dtype, this.rows);
    if (!buffer.block || buffer.capacity !== rowCapacity) {
      buffer.moveTo(allocate(buffer.bytesAt(rowCapacity)), rowCapacity, inPlace ? written : 0);
    }
    buffer.mark = written;
    if (inPlace) (buffer.block as HeapBlock).updatedInPlace = true;
    else this.#copyPast(buffer);
    const starts = this.starts;
    if (starts) {
      // In a padded example, the new entries overwrite padding that the past must still show.
      const lowest = starts.reduce((a, b) => Math.min(a, b), this.pastLength);
      if (inPlace) buffer = buffer.handOver(lowest * this.width);
      this.clearPadding(buffer.elements(), buffer.capacity);
    }
    buffer.mark = this.newLength * this.width;
    buffer.lastAppend = call;
    return new Storage(buffer.dtype, this.rows * buffer.mark).attachTo(buffer);
  }

  /** Undoes `claim` after a failed call, so that the past can be appended to in place again. */
  undo(result: Storage): void {
    (result.buffer as GrowingBuffer).mark = this.pastLength * this.width;
    result.dispose();
  }

  #copyPast(buffer: GrowingBuffer): void {
    const rows = this.rows;
    const length = this.pastLength * this.width;
    const source = this.past.buffer?.rows === rows ? this.past.buffer : undefined;
    const target = buffer.elements();
    copyRows(source?.elements() ?? this.past.view(), source?.capacity ?? length, target, buffer.capacity, rows, length);
  }
}

/** Returns a second storage for the elements of `input`, an input of the running call. Either can be disposed alone. */
export function aliasOf(input: Storage): Storage {
  const { dtype, length, block } = input;
  if (block && block !== input.buffer?.block) {
    const buffer = new GrowingBuffer(dtype, 1);
    buffer.moveTo(block, length, 0);
    buffer.mark = length;
    input.attachTo(buffer);
  }
  // An input without a block is small. Copy it, since its array may be one that the caller goes on to change.
  if (!input.buffer) return new Storage(dtype, length, copyOf(dtype, input.view()));
  return new Storage(dtype, length).attachTo(input.buffer);
}
