import { ARRAY_TYPES } from "../arrays.ts";
import { copyRowsOnGpu, type RowCopy } from "../gpu/copy-rows.ts";
import { type Gpu, gpuBytes } from "../gpu/device.ts";
import { borrowedLease, GpuMemory, GpuStorage, wordsOf } from "../gpu/storage.ts";
import type { FunctionManifest } from "../manifest.ts";
import type { Sizes } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import { copyRows } from "../wasm/growing-buffer.ts";
import type { Leaves } from "./leaves.ts";
import { PendingAppend, withCapacities } from "./pending-append.ts";

/** An append on a GPU. A full buffer stays with its existing tensors, and the result starts a larger one. */
class GpuAppend extends PendingAppend {
  /** Set if another input shares the past's buffer. A dispatch may not bind a buffer twice if it writes to it. */
  isBoundTwice = false;

  get memory(): GpuMemory | undefined {
    return this.past instanceof GpuStorage ? this.past.memory : undefined;
  }

  protected rowCapacity(): number | undefined {
    const { memory } = this;
    // With `starts`, the new entries would overwrite padding that the past must still show.
    if (this.starts || this.isBoundTwice || memory?.isExposed || !this.canFollow(memory)) return undefined;
    // An ordinary tensor is copied without room to spare, as on wasm.
    return (this.past as GpuStorage).ownsLease ? undefined : memory?.capacity;
  }

  bytesAt(capacity: number): number {
    return gpuBytes(this.past.dtype, this.rows * capacity * this.width);
  }

  /**
   * Returns the result's storage, in a buffer of `capacity` entries. If the past has to be copied there, the copy is
   * added to `copies`, for the caller to queue.
   */
  claim(gpu: Gpu, capacity: number, copies: RowCopy[], temporaries: GpuStorage[]): GpuStorage {
    const { past, rows, width } = this;
    const ownCapacity = this.rowCapacity();
    const inPlace = ownCapacity === capacity * width;
    const memory = inPlace
      ? (this.memory as GpuMemory)
      : new GpuMemory(gpu, gpu.acquire(this.bytesAt(capacity)), rows, capacity * width);
    memory.mark = this.newLength * width;
    const lease = borrowedLease(inPlace ? (past as GpuStorage).lease : memory.lease);
    const result = new GpuStorage(gpu, past.dtype, rows * memory.mark, lease, memory);
    if (inPlace) return result;
    if (!(past instanceof GpuStorage)) {
      this.#upload(gpu, result);
      return result;
    }
    if (ownCapacity !== undefined) past.memory.isOutgrown = true;
    let source = past;
    if (!past.isContiguous && past.memory.rows !== rows) {
      // It has grown along another axis.
      source = new GpuStorage(gpu, past.dtype, past.length, past.copyOn(gpu));
      temporaries.push(source);
    }
    copies.push(this.#copy(source, result));
    return result;
  }

  #copy(source: GpuStorage, { dtype, lease, memory }: GpuStorage): RowCopy {
    return {
      from: source.lease,
      fromStride: wordsOf(dtype, source.isContiguous ? this.pastLength * this.width : source.memory.capacity),
      to: lease,
      toStride: wordsOf(dtype, memory.capacity),
      length: wordsOf(dtype, memory.mark),
      kept: Array.from({ length: this.rows }, (_, row) => wordsOf(dtype, this.keptIn(row))),
    };
  }

  #upload(gpu: Gpu, { dtype, lease, memory }: GpuStorage): void {
    const length = this.pastLength * this.width;
    if (length === 0 && !this.starts) return;
    const elements = new ARRAY_TYPES[dtype](this.rows * memory.capacity);
    copyRows(this.past.view(), length, elements, memory.capacity, this.rows, length);
    this.clearPadding(elements, memory.capacity);
    gpu.write(lease, dtype, elements);
  }
}

/**
 * Finds a buffer for each result of `fn` that extends an argument, and stores its storage in `results`. Returns the
 * `given` sizes plus the capacities.
 */
export function claimGpuBuffers(
  gpu: Gpu,
  fn: FunctionManifest,
  leaves: Leaves,
  given: Sizes,
  starts: readonly Storage[] | undefined,
  results: GpuStorage[],
): Sizes {
  const pending = (fn.resident?.appends ?? []).map((append) => new GpuAppend(fn, append, leaves, given, starts));
  if (pending.length === 0) return given;
  const uses = new Map<GpuMemory | undefined, number>();
  for (const leaf of leaves) if (leaf instanceof GpuStorage) uses.set(leaf.memory, (uses.get(leaf.memory) ?? 0) + 1);
  for (const each of pending) each.isBoundTwice = uses.get(each.memory) !== 1;

  const capacityOf = ({ append }: GpuAppend, sizes: Sizes): number => sizes.get(append.capacity) as number;
  const roomy = withCapacities(given, pending, false);
  const fits = pending.every((each) => each.bytesAt(capacityOf(each, roomy)) <= gpu.bindingBytes);
  const sizes = fits ? roomy : withCapacities(given, pending, true);

  const copies: RowCopy[] = [];
  const temporaries: GpuStorage[] = [];
  try {
    for (const each of pending) {
      results[each.append.output] = each.claim(gpu, capacityOf(each, sizes), copies, temporaries);
    }
    copyRowsOnGpu(gpu, copies);
  } finally {
    for (const storage of temporaries) storage.dispose();
  }
  return sizes;
}
