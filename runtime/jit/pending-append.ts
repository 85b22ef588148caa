import { bytesPerElement, elementCount, type TypedArray } from "../arrays.ts";
import type { FunctionManifest, ResidentAppend } from "../manifest.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import type { Leaves } from "./leaves.ts";

// Decides where to store a result that extends an argument (the "past"), on either target. If the past ends at the
// high-water mark of its buffer, the append happens in place. Otherwise it starts a new buffer with a copy of the past.
// Either way, no existing tensor changes.

/** What `GrowingBuffer` and `GpuMemory` have in common. `GrowingBuffer` has a picture. */
export interface MarkedBuffer {
  readonly rows: number;
  /** How many elements of each row are written. */
  readonly mark: number;
  /** How many storages are prefixes of it. */
  readonly users: number;
}

/** One append in one call. `pastLength` and `newLength` count entries along the axis that grows. */
export abstract class PendingAppend {
  readonly append: ResidentAppend;
  protected readonly past: Storage;
  protected readonly rows: number;
  /** The elements of one entry in one row. */
  protected readonly width: number;
  protected readonly pastLength: number;
  protected readonly newLength: number;
  /** The write position of each example. It is `undefined` if all of them write at the end. */
  protected readonly starts: Int32Array | undefined;

  /** `append` is one of `fn`, which is called with `leaves` and `sizes`. `allStarts` are the results of its starts function. */
  constructor(
    fn: FunctionManifest,
    append: ResidentAppend,
    leaves: Leaves,
    sizes: Sizes,
    allStarts: readonly Storage[] = [],
  ) {
    const { axis } = append;
    const input = fn.inputs[append.input];
    const shape = shapeOf(fn.outputs[append.output], sizes);
    const starts = allStarts[append.starts ?? -1]?.array() as Int32Array | undefined;
    this.append = append;
    this.past = leaves[input.leaf] as Storage;
    this.rows = elementCount(shape.slice(0, axis));
    this.width = elementCount(shape.slice(axis + 1));
    this.pastLength = evaluateSize(input.shape[axis], sizes);
    this.newLength = shape[axis];
    this.starts = starts?.some((start) => start !== this.pastLength) ? starts : undefined;
  }

  /** The least memory that the result takes. */
  get bytes(): number {
    return this.rows * this.newLength * this.width * bytesPerElement(this.past.dtype);
  }

  /** Whether the new entries can be written after the past in its `buffer` without changing any other tensor. */
  protected canFollow(buffer: MarkedBuffer | undefined): boolean {
    if (!buffer || buffer.rows !== this.rows || this.past.length === 0) return false;
    return buffer.mark === this.pastLength * this.width || buffer.users === 1;
  }

  /** The elements that each row of the past's buffer has room for, or `undefined` if the past has to be copied anyway. */
  protected abstract rowCapacity(): number | undefined;

  /**
   * The capacity to ask for. A copy gets no spare capacity, since most copies are never appended to. A full buffer
   * doubles, unless memory is `tight`.
   */
  preferredCapacity(tight: boolean): number {
    const rowCapacity = this.rowCapacity();
    if (rowCapacity === undefined || tight) return this.newLength;
    const room = Math.floor(rowCapacity / this.width);
    return room >= this.newLength ? room : 2 * this.newLength;
  }

  /** How many elements of a row of the past the result keeps. Its other elements are new entries or zeros. */
  protected keptIn(row: number): number {
    const start = this.starts?.[Math.floor((row * this.starts.length) / this.rows)] ?? this.pastLength;
    return Math.max(Math.min(start, this.pastLength), 0) * this.width;
  }

  /** Zeroes each example from its start to the new end. The function itself writes only as many entries as are new. */
  protected clearPadding(elements: TypedArray, rowCapacity: number): void {
    if (!this.starts) return;
    for (let row = 0; row < this.rows; row++) {
      elements.fill(0, row * rowCapacity + this.keptIn(row), row * rowCapacity + this.newLength * this.width);
    }
  }
}

/**
 * Returns `sizes` plus each named capacity. Appends that share a name get the largest capacity that any of them asks
 * for.
 */
export function withCapacities(sizes: Sizes, pending: readonly PendingAppend[], tight: boolean): Sizes {
  const all = new Map(sizes);
  for (const each of pending) {
    const name = each.append.capacity;
    all.set(name, Math.max(all.get(name) ?? 0, each.preferredCapacity(tight)));
  }
  return all;
}
