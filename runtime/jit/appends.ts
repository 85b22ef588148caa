import { copyOf } from "../arrays.ts";
import { Storage } from "../storage.ts";
import { copyRows, GrowingBuffer } from "../wasm/growing-buffer.ts";
import type { Block } from "../wasm/heap.ts";
import { PendingAppend } from "./pending-append.ts";

/** An append in wasm memory. A buffer that is full moves, and its prefixes move with it. */
export class WasmAppend extends PendingAppend {
  #ownBuffer(): GrowingBuffer | undefined {
    return this.canFollow(this.past.buffer) ? this.past.buffer : undefined;
  }

  protected rowCapacity(): number | undefined {
    const buffer = this.#ownBuffer();
    return buffer && (buffer.block ? buffer.capacity : 0);
  }

  /** The result, in a buffer of `capacity` entries that holds the past. `call` is the number of the running call. */
  claim(capacity: number, call: number, allocate: (bytes: number) => Block): Storage {
    const rowCapacity = capacity * this.width;
    const written = this.before * this.width;
    const own = this.#ownBuffer();
    // Another append of this call may have been given the same buffer.
    const inPlace = own !== undefined && own.lastAppend !== call;
    let buffer = inPlace ? own : new GrowingBuffer(this.past.dtype, this.rows);
    if (!buffer.block || buffer.capacity !== rowCapacity) {
      buffer.moveTo(allocate(buffer.bytesAt(rowCapacity)), rowCapacity, inPlace ? written : 0);
    }
    buffer.mark = written;
    if (inPlace) (buffer.block as Block).lasting = true;
    else this.#copyPast(buffer);
    const starts = this.starts;
    if (starts) {
      // The new entries of an example with padding overwrite that padding, which the past must keep.
      const lowest = starts.reduce((a, b) => Math.min(a, b), this.before);
      if (inPlace) buffer = buffer.handOver(lowest * this.width);
      this.clearPadding(buffer.elements(), buffer.capacity);
    }
    buffer.mark = this.after * this.width;
    buffer.lastAppend = call;
    return new Storage(buffer.dtype, this.rows * buffer.mark).join(buffer);
  }

  /** Takes back what `claim` gave, after a call that failed. The past can then be appended to again. */
  undo(result: Storage): void {
    (result.buffer as GrowingBuffer).mark = this.before * this.width;
    result.dispose();
  }

  #copyPast(buffer: GrowingBuffer): void {
    const rows = this.rows;
    const length = this.before * this.width;
    const source = this.past.buffer?.rows === rows ? this.past.buffer : undefined;
    const target = buffer.elements();
    copyRows(source?.elements() ?? this.past.view(), source?.capacity ?? length, target, buffer.capacity, rows, length);
  }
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
