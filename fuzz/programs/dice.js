import { seededRandom } from "../random.js";

/** Random choices that depend on a seed alone. */
export class Dice {
  constructor(seed) {
    // Seeds are consecutive, and the streams of two that differ by the generator's increment would overlap.
    this.random = seededRandom(seededRandom(seed)() * 2 ** 32);
  }
  below = (limit) => Math.floor(this.random() * limit);
  between = (least, most) => least + this.below(most - least + 1);
  chance = (probability) => this.random() < probability;
  flip = () => this.chance(0.5);
  pick = (items) => items[this.below(items.length)];
  some = (items) => items.filter(this.flip);
  shuffled = (items) =>
    items
      .map((item) => [this.random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
}
