import { sameWeight, type WeightRef, weightKey } from "./weights.ts";

/** The one copy of a weight on a device. `Place` is a block of wasm memory, or a GPU buffer. */
export interface Resident<Place> {
  readonly place: Place;
  readonly key: string;
  /** `undefined` once the copy is gone, so that its sources can be collected. */
  ref: WeightRef | undefined;
  users: number;
}

/** Holds one copy of each weight, for as long as some program uses it. */
export class WeightStore<Place> {
  readonly #byKey = new Map<string, Resident<Place>[]>();
  readonly #free: (place: Place) => void;
  #collected: FinalizationRegistry<Resident<Place>[]> | undefined;

  constructor(free: (place: Place) => void) {
    this.#free = free;
  }

  get isEmpty(): boolean {
    return this.#byKey.size === 0;
  }

  /**
   * The copy of `ref`, which `create` makes if there is none. Copies that are stored differently have different `form`s.
   * The caller should keep the `ref` of the result in place of its own, whose sources may be a second copy.
   */
  acquire(ref: WeightRef, form: string, create: () => Place): Resident<Place> {
    const key = `${form} ${ref.bytes} ${weightKey(ref)}`;
    let resident = this.#byKey.get(key)?.find((other) => sameWeight(other.ref as WeightRef, ref));
    if (!resident) {
      resident = { place: create(), key, ref, users: 0 };
      this.#byKey.set(key, [...(this.#byKey.get(key) ?? []), resident]);
    }
    resident.users++;
    return resident;
  }

  /** Empties `residents`, and frees those that nothing else uses. */
  release(residents: Resident<Place>[]): void {
    for (const resident of residents.splice(0)) {
      if (--resident.users > 0) continue;
      this.forget(resident);
      this.#free(resident.place);
    }
  }

  /** Releases whatever `residents` holds when `owner` has been collected. */
  releaseAfter(owner: object, residents: Resident<Place>[]): void {
    this.#collected ??= new FinalizationRegistry((held) => this.release(held));
    this.#collected.register(owner, residents);
  }

  /** Stops handing out a copy that was evicted, or that could not be made. Its users must acquire it again. */
  forget(resident: Resident<Place>): void {
    resident.ref = undefined;
    const others = this.#byKey.get(resident.key)?.filter((other) => other !== resident);
    if (others?.length) this.#byKey.set(resident.key, others);
    else this.#byKey.delete(resident.key);
  }
}
