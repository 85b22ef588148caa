import { sameWeight, type WeightRef, weightKey } from "./weights.ts";

/** The one copy of a weight on a device. `Place` is a block of wasm memory, or a GPU buffer. */
export interface StoredWeight<Place> {
  readonly place: Place;
  readonly key: string;
  /** What it was made from, if that is known. It is cleared once the copy is gone, so that the sources can be collected. */
  ref: WeightRef | undefined;
  users: number;
}

/** Holds one reference-counted copy of each weight. */
export class WeightStore<Place> {
  readonly #byKey = new Map<string, StoredWeight<Place>[]>();
  readonly #free: (place: Place) => void;
  #finalizer: FinalizationRegistry<StoredWeight<Place>[]> | undefined;

  constructor(free: (place: Place) => void) {
    this.#free = free;
  }

  get isEmpty(): boolean {
    return this.#byKey.size === 0;
  }

  /**
   * Returns the copy of a weight, and calls `create` if there is none yet. A weight is identified by `name` and by the
   * contents of `ref`. Without a `ref`, the name alone must identify it, as the hashes of `tracefuse/ort` do.
   *
   * The caller should replace its `ref` with that of the result, so that duplicate sources can be collected.
   */
  acquire(name: string, create: () => Place, ref?: WeightRef): StoredWeight<Place> {
    const key = ref ? `${name} ${ref.bytes} ${weightKey(ref)}` : name;
    const candidates = this.#byKey.get(key);
    let weight = candidates?.find((other) => !ref || sameWeight(other.ref as WeightRef, ref));
    if (!weight) {
      weight = { place: create(), key, ref, users: 0 };
      // `create` may have evicted some of the candidates, so look them up again.
      this.#byKey.set(key, [...(this.#byKey.get(key) ?? []), weight]);
    }
    weight.users++;
    return weight;
  }

  /** Empties `weights`, and frees those that have no other user. */
  release(weights: StoredWeight<Place>[]): void {
    for (const weight of weights.splice(0)) {
      if (--weight.users > 0) continue;
      this.forget(weight);
      this.#free(weight.place);
    }
  }

  /** Releases whatever `weights` holds when `owner` has been garbage collected. */
  releaseAfter(owner: object, weights: StoredWeight<Place>[]): void {
    this.#finalizer ??= new FinalizationRegistry((held) => this.release(held));
    this.#finalizer.register(owner, weights);
  }

  /** Stops handing out a copy that was evicted, or that could not be made. Its users must acquire it again. */
  forget(weight: StoredWeight<Place>): void {
    weight.ref = undefined;
    const others = this.#byKey.get(weight.key)?.filter((other) => other !== weight);
    if (others?.length) this.#byKey.set(weight.key, others);
    else this.#byKey.delete(weight.key);
  }
}
