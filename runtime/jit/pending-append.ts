import { bytesPerElement, elementCount, type TypedArray } from "../arrays.ts";
import type { FunctionManifest, ResidentAppend } from "../manifest.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import type { Storage } from "../storage.ts";

// Decides where a result that extends an argument goes, on either target. Appending to a tensor that ends at the mark of its
// buffer happens in place. Appending to any other tensor starts a new buffer with a copy of it, so no tensor ever changes.

/** Memory with room to spare at the end of each row, whose tensors are prefixes. `GrowingBuffer` has a picture. */
export interface MarkedBuffer {
  readonly rows: number;
  /** How many elements of each row are written. */
  readonly mark: number;
  /** How many storages are prefixes of it. */
  readonly users: number;
}

/** One append of one call. Its lengths count entries along the axis that grows. */
export abstract class PendingAppend {
  readonly append: ResidentAppend;
  protected readonly past: Storage;
  protected readonly rows: number;
  /** The elements of one entry in one row. */
  protected readonly width: number;
  protected readonly before: number;
  protected readonly after: number;
  /** Where the new entries of each example go, if for some example that is not at the end. */
  protected readonly starts: Int32Array | undefined;

  /** `append` is one of `fn`, which is called with `leaves` and `sizes`. `allStarts` are the results of its starts function. */
  constructor(
    fn: FunctionManifest,
    append: ResidentAppend,
    leaves: readonly (Storage | number)[],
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
    this.before = evaluateSize(input.shape[axis], sizes);
    this.after = shape[axis];
    this.starts = starts?.some((start) => start !== this.before) ? starts : undefined;
  }

  /** The least memory that the result takes. */
  get bytes(): number {
    return this.rows * this.after * this.width * bytesPerElement(this.past.dtype);
  }

  /** Whether the new entries can follow the past in its `buffer` without any tensor noticing. */
  protected canFollow(buffer: MarkedBuffer | undefined): boolean {
    if (!buffer || buffer.rows !== this.rows || this.past.length === 0) return false;
    return buffer.mark === this.before * this.width || buffer.users === 1;
  }

  /** The elements that each row of the past's buffer has room for, or `undefined` if the past has to be copied anyway. */
  protected abstract rowCapacity(): number | undefined;

  /**
   * The capacity that suits it. A copy gets no room to spare, since most are never appended to. A buffer that is full
   * doubles, unless memory is `tight`.
   */
  wantedCapacity(tight: boolean): number {
    const rowCapacity = this.rowCapacity();
    if (rowCapacity === undefined || tight) return this.after;
    const room = Math.floor(rowCapacity / this.width);
    return room >= this.after ? room : 2 * this.after;
  }

  /** How many elements of a row of the past the result keeps. Its other elements are new entries or zeros. */
  protected keptIn(row: number): number {
    const start = this.starts?.[Math.floor((row * this.starts.length) / this.rows)] ?? this.before;
    return Math.max(Math.min(start, this.before), 0) * this.width;
  }

  /** Zeroes each example from its start to the new end. The function itself writes only as many entries as are new. */
  protected clearPadding(elements: TypedArray, rowCapacity: number): void {
    if (!this.starts) return;
    for (let row = 0; row < this.rows; row++) {
      elements.fill(0, row * rowCapacity + this.keptIn(row), row * rowCapacity + this.after * this.width);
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
