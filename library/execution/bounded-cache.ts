/** A map that forgets the entry used longest ago once it is full. */
export class BoundedCache<T> {
  readonly #entries = new Map<string, T>();
  readonly #capacity: number;
  readonly #release: (entry: T) => void;

  /** `release` is given each entry that is forgotten. */
  constructor(capacity: number, release: (entry: T) => void) {
    this.#release = release;
    this.#capacity = capacity;
  }

  /** The entry under `key`, made now if there is none. */
  obtain(key: string, make: () => T): T {
    const entry = this.#entries.get(key) ?? make();
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#entries.size > this.#capacity) {
      const [[oldestKey, oldest]] = this.#entries;
      this.#entries.delete(oldestKey);
      this.#release(oldest);
    }
    return entry;
  }

  clear(): void {
    for (const entry of this.#entries.values()) this.#release(entry);
    this.#entries.clear();
  }
}
