/** A cache that evicts its least recently used entry when it is full. */
export class LruCache<T> {
  readonly #entries = new Map<string, T>();
  readonly #capacity: number;
  readonly #release: (entry: T) => void;

  /** `release` is called with each entry that is evicted or cleared. */
  constructor(capacity: number, release: (entry: T) => void) {
    this.#release = release;
    this.#capacity = capacity;
  }

  /** Returns the entry for `key`, and calls `make` if there is none. */
  getOrCreate(key: string, make: () => T): T {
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
