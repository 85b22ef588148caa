import { type StoredWeight, WeightStore } from "../weight-store.ts";
import { PLAIN, type WeightRef } from "../weights.ts";
import { type Heap, type HeapBlock, recordReload } from "./heap.ts";
import { roundUp } from "./memory.ts";
import type { Setup, WasmWeights, WeightAddresses } from "./program.ts";

/** The block of a weight. It is `filled` once the weight has been written, or computed by `setup`. */
type WeightBlock = HeapBlock & { filled?: boolean };

/** The weights of a shared session, which loads programs one by one. An evicted weight is written again when needed. */
export class StoredWeights implements WasmWeights {
  readonly #heap: Heap;
  readonly #store = new WeightStore<WeightBlock>((block) => this.#heap.free(block));

  constructor(heap: Heap) {
    this.#heap = heap;
  }

  tableFor(refs: readonly WeightRef[], setup: Setup): WeightAddresses {
    return new StoredTable(this.#heap, this.#store, refs, setup);
  }
}

class StoredTable implements WeightAddresses {
  address = 0;
  readonly #heap: Heap;
  readonly #store: WeightStore<WeightBlock>;
  readonly #refs: WeightRef[];
  readonly #setup: Setup;
  readonly #weights: StoredWeight<WeightBlock>[] = [];
  #block: HeapBlock | undefined;

  constructor(heap: Heap, store: WeightStore<WeightBlock>, refs: readonly WeightRef[], setup: Setup) {
    this.#heap = heap;
    this.#store = store;
    this.#refs = [...refs];
    this.#setup = setup;
    if (refs.length > 0) store.releaseAfter(this, this.#weights);
  }

  place(): void {
    if (this.#refs.length === 0) return;
    const { call } = this.#heap;
    let complete = this.#block?.live;
    if (this.#block) this.#block.lastCall = call;
    for (const { place } of this.#weights) {
      place.lastCall = call;
      complete &&= place.live;
    }
    if (complete) return;
    this.#acquire();
    this.#fill();
  }

  /** Finds or allocates a block for each weight that has none. */
  #acquire(): void {
    const heap = this.#heap;
    const weights = this.#weights;
    // Free the table first, so that it counts as incomplete if an allocation below fails.
    if (this.#block) heap.free(this.#block);
    // The first weights of a session are all new, and may be hundreds.
    if (this.#store.isEmpty) heap.growAhead(this.#refs.reduce((sum, { bytes }) => sum + roundUp(bytes), 0));
    for (const [i, ref] of this.#refs.entries()) {
      if (weights[i]?.ref) continue;
      recordReload(weights[i]?.place);
      const weight = this.#store.acquire("", () => heap.allocate(ref.bytes), ref);
      weight.place.lastCall = heap.call;
      weight.place.onEvict = this.#store.forget.bind(this.#store, weight);
      weights[i] = weight;
      // Keep our own reference if the stored one has no `write`: its module computes the weight in `setup`, and ours
      // cannot.
      if (weight.ref?.write || !ref.write) this.#refs[i] = weight.ref as WeightRef;
    }
  }

  /** Writes the table, and fills the blocks that are new. */
  #fill(): void {
    const heap = this.#heap;
    const weights = this.#weights;
    const block = heap.allocate(4 * weights.length);
    // An offset may be negative. The module's addition wraps around.
    const offsets = weights.map(({ place }) => place.address - block.address);
    heap.words.set(offsets, block.address / 4);

    const empty = weights.flatMap(({ place }, i) => (place.filled ? [] : { place, ref: this.#refs[i] }));
    for (const { ref, place } of empty) {
      const target = new Uint8Array(heap.memory.buffer, place.address, ref.bytes);
      // Only a packed layout has padding, which must be zero.
      ref.write?.(ref.layout === PLAIN ? target : target.fill(0));
    }
    if (empty.some(({ ref }) => !ref.write)) this.#setup(block.address);
    for (const { place } of empty) place.filled = true;
    this.#block = block;
    this.address = block.address;
  }

  release(): void {
    if (this.#block) this.#heap.free(this.#block);
    this.#store.release(this.#weights);
  }
}
