import { Rng, seededRandom } from "../random.js";

/** The random choices that make one input. */
export class Choices extends Rng {
  constructor(seed) {
    super(seed);
    this.random = seededRandom(seed);
  }

  /** Applies `change` once, and sometimes several times: most bugs need one bad field, but some need two that agree. */
  repeat(value, change) {
    let changed = change(value);
    while (this.chance(0.35)) changed = change(changed);
    return changed;
  }
}
