/** One copy of each weight of a session, by name, for as long as some variant uses it. */
export class NamedWeights<Place> {
  readonly #held = new Map<string, { readonly place: Place; users: number }>();
  readonly #free: (place: Place) => void;

  constructor(free: (place: Place) => void) {
    this.#free = free;
  }

  /** The place of the weight `name`, which `allocate` makes if there is none. */
  acquire(name: string, allocate: () => Place): Place {
    const held = this.#held.get(name) ?? { place: allocate(), users: 0 };
    this.#held.set(name, held);
    held.users++;
    return held.place;
  }

  /** Empties `names`, and frees the weights that nothing else uses. */
  release(names: string[]): void {
    for (const name of names.splice(0)) {
      const held = this.#held.get(name);
      if (!held || --held.users > 0) continue;
      this.#held.delete(name);
      this.#free(held.place);
    }
  }
}
