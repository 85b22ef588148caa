import { type Resident, WeightStore } from "../weight-store.ts";
import { PLAIN, type WeightRef } from "../weights.ts";
import { type Block, type Heap, noteReturn } from "./heap.ts";
import { roundUp } from "./memory.ts";
import type { Setup, WasmWeights, WeightTable } from "./program.ts";

/** The block of a weight. It is `filled` once the weight has been written, or computed by `setup`. */
type WeightBlock = Block & { filled?: boolean };

/** The weights of a session that programs come to one by one. The heap may evict a weight, which is then written again. */
export class StoredWeights implements WasmWeights {
  readonly #heap: Heap;
  readonly #store = new WeightStore<WeightBlock>((block) => this.#heap.free(block));

  constructor(heap: Heap) {
    this.#heap = heap;
  }

  tableFor(refs: readonly WeightRef[], setup: Setup): WeightTable {
    return new StoredTable(this.#heap, this.#store, refs, setup);
  }
}

class StoredTable implements WeightTable {
  address = 0;
  readonly #heap: Heap;
  readonly #store: WeightStore<WeightBlock>;
  readonly #refs: WeightRef[];
  readonly #setup: Setup;
  readonly #residents: Resident<WeightBlock>[] = [];
  #block: Block | undefined;

  constructor(heap: Heap, store: WeightStore<WeightBlock>, refs: readonly WeightRef[], setup: Setup) {
    this.#heap = heap;
    this.#store = store;
    this.#refs = [...refs];
    this.#setup = setup;
    if (refs.length > 0) store.releaseAfter(this, this.#residents);
  }

  place(): void {
    if (this.#refs.length === 0) return;
    const { call } = this.#heap;
    let complete = this.#block?.live;
    if (this.#block) this.#block.lastCall = call;
    for (const { place } of this.#residents) {
      place.lastCall = call;
      complete &&= place.live;
    }
    if (!complete) this.#acquire();
  }

  #acquire(): void {
    const heap = this.#heap;
    const residents = this.#residents;
    // Without its block the table counts as incomplete, should an allocation below fail.
    if (this.#block) heap.free(this.#block);
    // The first weights of a session are all new, and may be hundreds.
    if (this.#store.isEmpty) heap.growAhead(this.#refs.reduce((sum, { bytes }) => sum + roundUp(bytes), 0));
    for (const [i, ref] of this.#refs.entries()) {
      if (residents[i]?.ref) continue;
      noteReturn(residents[i]?.place);
      const resident = this.#store.acquire(ref, "", () => heap.allocate(ref.bytes));
      resident.place.lastCall = heap.call;
      resident.place.onEvict = this.#store.forget.bind(this.#store, resident);
      residents[i] = resident;
      // Another module may compute in its `setup` what the host must write for this one.
      if (resident.ref?.write || !ref.write) this.#refs[i] = resident.ref as WeightRef;
    }
    const block = heap.allocate(4 * residents.length);
    // A distance may be negative: the addition in the module wraps around.
    const distances = residents.map(({ place }) => place.address - block.address);
    heap.words.set(distances, block.address / 4);

    const empty = residents.flatMap(({ place }, i) => (place.filled ? [] : { place, ref: this.#refs[i] }));
    for (const { ref, place } of empty) {
      const target = new Uint8Array(heap.memory.buffer, place.address, ref.bytes);
      // Only a packed layout has gaps.
      ref.write?.(ref.layout === PLAIN ? target : target.fill(0));
    }
    if (empty.some(({ ref }) => !ref.write)) this.#setup(block.address);
    for (const { place } of empty) place.filled = true;
    this.#block = block;
    this.address = block.address;
  }

  release(): void {
    if (this.#block) this.#heap.free(this.#block);
    this.#store.release(this.#residents);
  }
}
