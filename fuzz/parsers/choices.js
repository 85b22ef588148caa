import { seededRandom } from "../random.js";

/** The random choices that make one input. */
export class Choices {
  #random;

  constructor(seed) {
    this.#random = seededRandom(seed);
  }

  below(limit) {
    return Math.floor(this.#random() * limit);
  }

  chance(probability) {
    return this.#random() < probability;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  /** Applies `change` once, and now and then a few times: most faults need one slip, and some need two that agree. */
  repeat(value, change) {
    let changed = change(value);
    while (this.chance(0.35)) changed = change(changed);
    return changed;
  }
}
