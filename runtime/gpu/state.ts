import { bytesPerElement, type DType, type TypedArray } from "../arrays.ts";
import { clear } from "../artefact/prepared.ts";
import type { StateTensor } from "../artefact/state.ts";
import { TracefuseError } from "../errors.ts";
import type { Gpu, Lease } from "./device.ts";

/** The values of a tensor of state from one reset, or one write by the host, to the next. Runs that are queued keep theirs. */
export interface Version {
  /** Without a buffer, the values are in the view. */
  lease?: Lease;
  /** Counts the failed runs that have put an earlier buffer back. */
  rollbacks: number;
  /** The last run that later ones must wait for. */
  barrier?: Promise<unknown>;
}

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
  version: Version = { rollbacks: 0 };
  /** How many runs have been asked to use it. */
  runs = 0;
  /** Set when the caller takes the view from `inputs`, perhaps to write to it. */
  exposed = false;
  readonly #gpu: Gpu;
  readonly #name: string;
  readonly #entries: TypedArray;
  /** What each entry holds while the view is stale. */
  #mark: number | undefined;

  constructor(gpu: Gpu, name: string, dtype: DType, view: TypedArray) {
    this.#gpu = gpu;
    this.#name = name;
    this.dtype = dtype;
    this.view = view;
    this.#entries = bytesPerElement(dtype) < 4 ? view : new Int32Array(view.buffer);
  }

  markStale(): void {
    this.#mark ??= this.#entries.fill(STALE)[0];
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

  /** Makes the view the state, and gives the buffer back once the queued runs are done with it. */
  free(): void {
    const old = this.version;
    this.version = { rollbacks: 0 };
    this.#mark = undefined;
    const release = (): void => {
      if (old.lease) this.#gpu.release(old.lease);
      old.rollbacks++;
    };
    if (old.barrier) old.barrier.then(release, release);
    else release();
  }
}
