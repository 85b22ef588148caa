/** Numbers in [0, 1) that depend on `seed` alone. */
export function seededRandom(seed) {
  let state = seed >>> 0;
  return () => {
    state = (state + 0x9e3779b9) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  };
}

/** A seeded random number generator, with the draws that the fuzzers need. Its methods may be passed as callbacks. */
export class Rng {
  constructor(seed) {
    // The seed is hashed first. Otherwise, two seeds that differ by the generator's increment would share a stream.
    this.random = seededRandom(seededRandom(seed)() * 2 ** 32);
  }
  below = (limit) => Math.floor(this.random() * limit);
  /** Both ends are included. */
  between = (min, max) => min + this.below(max - min + 1);
  chance = (probability) => this.random() < probability;
  flip = () => this.chance(0.5);
  pick = (items) => items[this.below(items.length)];
  /** A random subset. */
  some = (items) => items.filter(this.flip);
  shuffled = (items) =>
    items
      .map((item) => [this.random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
}
