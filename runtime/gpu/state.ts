import { bytesPerElement, type DType, type TypedArray } from "../arrays.ts";
import { clear } from "../artefact/prepared.ts";
import type { StateTensor } from "../artefact/state.ts";
import { TracefuseError } from "../errors.ts";
import { type Gpu, type Lease, markFilled } from "./device.ts";

// The sentinel that fills a view while the state is on the GPU. As a float it is NaN.
const STALE = 0xffa5a5a5;

// Before each run, this many entries of a view are checked for writes. All are, if the caller has taken the view again.
const SAMPLES = 1024;

/**
 * A tensor of state on WebGPU. It lives in its view until a run moves it to the GPU. The view is then stale, and is
 * filled with a sentinel so that writes to it can be detected.
 */
export class GpuStateTensor implements StateTensor {
  readonly dtype: DType;
  readonly view: TypedArray;
  /** `undefined` while the state is in the view. */
  lease: Lease | undefined;
  /** Incremented by each run, and each time the state is replaced. */
  changes = 0;
  /** Set when the caller takes the view from `inputs`, perhaps to write to it. */
  exposed = false;
  readonly #gpu: Gpu;
  readonly #name: string;
  readonly #entries: TypedArray;
  /** `lease`, and its predecessors. Each is kept for a rollback until the run that replaced it has succeeded. */
  readonly #leases = new Set<Lease>();
  /** Counts the times that the state was replaced other than by a run. */
  #generation = 0;
  /** The sentinel as the view stores it, while the view is stale. */
  #sentinel: number | undefined;

  constructor(gpu: Gpu, name: string, dtype: DType, view: TypedArray) {
    this.#gpu = gpu;
    this.#name = name;
    this.dtype = dtype;
    this.view = view;
    this.#entries = bytesPerElement(dtype) < 4 ? view : new Int32Array(view.buffer);
  }

  /**
   * Makes `next` the state. Call the returned function when the run that fills `next` ends, with its failure if any.
   */
  advance(next: Lease): (failure: TracefuseError | undefined) => void {
    const previous = this.lease;
    const generation = this.#generation;
    this.lease = next;
    this.#leases.add(next);
    this.changes++;
    return (failure) => {
      // Runs that were queued behind a failed one fail too, by when the state has been rolled back already.
      if (generation !== this.#generation) return;
      if (failure) {
        // After a failed check, the code has undone its in-place update. After any other failure, that state is lost
        // until a reset.
        if (previous === next && failure.code === "check-failed") markFilled(next, undefined);
        this.#replace(previous);
        return;
      }
      if (previous && previous !== next && this.#leases.delete(previous)) this.#gpu.release(previous);
      this.#sentinel ??= this.#entries.fill(STALE)[0];
    };
  }

  #replace(lease: Lease | undefined): void {
    for (const other of this.#leases) if (other !== lease && this.#leases.delete(other)) this.#gpu.release(other);
    this.lease = lease;
    this.#generation++;
    this.changes++;
  }

  /**
   * If the caller has overwritten all of a stale view, makes that the state. A partial write is an error, since the
   * rest is on the GPU.
   */
  takeWrites(): void {
    const entries = this.#entries;
    const sentinel = this.#sentinel;
    const stride = this.exposed ? 1 : Math.ceil(entries.length / SAMPLES);
    this.exposed = false;
    if (sentinel === undefined) return;
    let i = 0;
    while (i < entries.length && entries[i] === sentinel) i += stride;
    if (i >= entries.length) return;
    if (entries.includes(sentinel)) {
      entries.fill(sentinel);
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
    this.#sentinel = undefined;
  }
}
