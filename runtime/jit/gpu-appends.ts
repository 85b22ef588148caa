import { ARRAY_TYPES } from "../arrays.ts";
import { copyRowsOnGpu, type RowCopy } from "../gpu/copy-rows.ts";
import { type Gpu, gpuBytes } from "../gpu/device.ts";
import { borrowedLease, GpuMemory, GpuStorage, wordsOf } from "../gpu/storage.ts";
import type { FunctionManifest } from "../manifest.ts";
import type { Sizes } from "../sizes.ts";
import type { Storage } from "../storage.ts";
import { copyRows } from "../wasm/growing-buffer.ts";
import { PendingAppend, withCapacities } from "./pending-append.ts";

/** An append on a GPU. A buffer that is full stays with the tensors that it has, and the result starts a larger one. */
class GpuAppend extends PendingAppend {
  /** Set if the call reads the past's buffer in another place too. A dispatch may not bind a buffer that it writes twice. */
  isBoundTwice = false;

  get memory(): GpuMemory | undefined {
    return this.past instanceof GpuStorage ? this.past.memory : undefined;
  }

  protected rowCapacity(): number | undefined {
    const { memory } = this;
    // The new entries of an example with padding overwrite that padding, which the past must keep.
    if (this.starts || this.isBoundTwice || memory?.isExposed || !this.canFollow(memory)) return undefined;
    // An ordinary tensor is copied without room to spare, as on wasm.
    return (this.past as GpuStorage).ownsLease ? undefined : memory?.capacity;
  }

  bytesAt(capacity: number): number {
    return gpuBytes(this.past.dtype, this.rows * capacity * this.width);
  }

  /** The result, in a buffer of `capacity` entries. That holds the past once the copy that is added to `copies` has run. */
  claim(gpu: Gpu, capacity: number, copies: RowCopy[], temporaries: GpuStorage[]): GpuStorage {
    const { past, rows, width } = this;
    const own = this.rowCapacity();
    const inPlace = own === capacity * width;
    const memory = inPlace
      ? (this.memory as GpuMemory)
      : new GpuMemory(gpu, gpu.acquire(this.bytesAt(capacity)), rows, capacity * width);
    memory.mark = this.after * width;
    const lease = borrowedLease(inPlace ? (past as GpuStorage).lease : memory.lease);
    const result = new GpuStorage(gpu, past.dtype, rows * memory.mark, lease, memory);
    if (inPlace) return result;
    if (!(past instanceof GpuStorage)) {
      this.#upload(gpu, result);
      return result;
    }
    if (own !== undefined) past.memory.isOutgrown = true;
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
      fromStride: wordsOf(dtype, source.isContiguous ? this.before * this.width : source.memory.capacity),
      to: lease,
      toStride: wordsOf(dtype, memory.capacity),
      length: wordsOf(dtype, memory.mark),
      kept: Array.from({ length: this.rows }, (_, row) => wordsOf(dtype, this.keptIn(row))),
    };
  }

  #upload(gpu: Gpu, { dtype, lease, memory }: GpuStorage): void {
    const length = this.before * this.width;
    if (length === 0 && !this.starts) return;
    const elements = new ARRAY_TYPES[dtype](this.rows * memory.capacity);
    copyRows(this.past.view(), length, elements, memory.capacity, this.rows, length);
    this.clearPadding(elements, memory.capacity);
    gpu.write(lease, dtype, elements);
  }
}

/**
 * Gives each result of `fn` that extends an argument a buffer that holds its past, and puts it in `results`. Returns `sizes`
 * with the capacities.
 */
export function claimGpuBuffers(
  gpu: Gpu,
  fn: FunctionManifest,
  leaves: readonly (Storage | number)[],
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
