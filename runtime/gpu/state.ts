import { bytesPerElement, type DType, type TypedArray } from "../arrays.ts";
import { clear } from "../artefact/prepared.ts";
import type { StateTensor } from "../artefact/state.ts";
import { TracefuseError } from "../errors.ts";
import { type Gpu, type Lease, markFilled } from "./device.ts";

// As a float it is NaN.
const STALE = 0xffa5a5a5;

// Before each run this many entries of a view are looked at, unless it has been asked for again.
const SAMPLES = 1024;

/**
 * A tensor of state that is in its view until a run takes it to the GPU. From then on the view is filled with a mark, so
 * that a write to it shows.
 */
export class GpuStateTensor implements StateTensor {
  readonly dtype: DType;
  readonly view: TypedArray;
  /** Without a buffer, the state is in the view. */
  lease: Lease | undefined;
  /** Counts the runs that have advanced it, and the times that it was replaced. */
  changes = 0;
  /** Set when the caller takes the view from `inputs`, perhaps to write to it. */
  exposed = false;
  readonly #gpu: Gpu;
  readonly #name: string;
  readonly #entries: TypedArray;
  /** `lease`, and the buffers before it, which are kept until the runs that replaced them have succeeded. */
  readonly #kept = new Set<Lease>();
  /** Counts the times that the state was replaced other than by a run. */
  #generation = 0;
  /** What each entry holds while the view is stale. */
  #mark: number | undefined;

  constructor(gpu: Gpu, name: string, dtype: DType, view: TypedArray) {
    this.#gpu = gpu;
    this.#name = name;
    this.dtype = dtype;
    this.view = view;
    this.#entries = bytesPerElement(dtype) < 4 ? view : new Int32Array(view.buffer);
  }

  /** Makes `next` the state. Gives a function to call with the failure, if any, of the run that fills it. */
  advance(next: Lease): (failure: TracefuseError | undefined) => void {
    const before = this.lease;
    const generation = this.#generation;
    this.lease = next;
    this.#kept.add(next);
    this.changes++;
    return (failure) => {
      // Runs that were queued behind a failed one fail with it, and find the state put back already.
      if (generation !== this.#generation) return;
      if (failure) {
        // A failed check has undone its update in place. After any other failure such state is lost until a reset.
        if (before === next && failure.code === "check-failed") markFilled(next, undefined);
        this.#replace(before);
        return;
      }
      if (before && before !== next && this.#kept.delete(before)) this.#gpu.release(before);
      this.#mark ??= this.#entries.fill(STALE)[0];
    };
  }

  #replace(lease: Lease | undefined): void {
    for (const other of this.#kept) if (other !== lease && this.#kept.delete(other)) this.#gpu.release(other);
    this.lease = lease;
    this.#generation++;
    this.changes++;
  }

  /** If the whole of a stale view has been written, that becomes the state. A part cannot, since the rest is on the GPU. */
  takeWrites(): void {
    const entries = this.#entries;
    const mark = this.#mark;
    const stride = this.exposed ? 1 : Math.ceil(entries.length / SAMPLES);
    this.exposed = false;
    if (mark === undefined) return;
    let i = 0;
    while (i < entries.length && entries[i] === mark) i += stride;
    if (i >= entries.length) return;
    if (entries.includes(mark)) {
      entries.fill(mark);
      const advice = "First await readState(), or write all of it.";
      const reason = `A part of ${this.#name} was written while the state was on the GPU. ${advice}`;
      throw new TracefuseError("invalid-argument", reason);
    }
    this.free();
  }

  reset(): void {
    this.free();
    clear(this.view);
  }

  /** Makes the view the state. */
  free(): void {
    this.#replace(undefined);
    this.#mark = undefined;
  }
}
