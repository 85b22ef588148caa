import { range } from "../../ir/types.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { TAPS } from "./forms.ts";
import { pointsOf, type WinogradSchedule } from "./schedule.ts";

// Computes each feature's floor for the guard (`guard.ts`): a fraction of the norm of its weights. The guard
// multiplies that by the tile's largest input. A higher floor lets only smaller errors pass, and starts more plain
// sums.
//
// Winograd's error exceeds that of a plain sum only where a large input meets a weight that is faint: tiny beside the
// other taps of its channel. Dense weights have few of those at any one tap, and get the lowest floor. Masked or
// pruned weights get the highest.

const SHARE_OF_NORM = { min: 2 ** -7, max: 2 ** -2 };

/** A weight is faint below this share of the largest tap of its channel. */
const FAINT = 2 ** -5;

/** Where the floors lie in the packed weights. */
export const floorsAddress = (e: WasmEmitter, { form, pointBytes }: WinogradSchedule, packed: Expr): Expr =>
  e.k.add(packed, pointsOf(form) * pointBytes);

/** Emits the float64 sums from which the floor of one feature is computed. */
export class FeatureFloor {
  readonly #e: WasmEmitter;
  /** The sum of the squares of all weights. */
  readonly #squares: Local;
  /** The sum over the channels of the square of the largest tap. */
  readonly #peaks: Local;
  /** For each tap, the same sum over only those channels in which that tap is faint. */
  readonly #faintPeaks: Local[];

  constructor(e: WasmEmitter) {
    const startAt = (value: number): Local => {
      const total = e.local("f64");
      e.push(e.w.set(total, e.w.op("f64.const", value)));
      return total;
    };
    this.#e = e;
    this.#squares = startAt(0);
    // Not 0, so that a feature without weights does not divide by that.
    this.#peaks = startAt(Number.MIN_VALUE);
    this.#faintPeaks = range(0, TAPS * TAPS).map(() => startAt(0));
  }

  addChannel(taps: readonly Local[]): void {
    const e = this.#e;
    const { w } = e;
    const add = (total: Local, term: Code): Code => w.set(total, w.op("f64.add", w.get(total), term));
    const square = (tap: Local): Code => w.op("f64.mul", w.get(tap), w.get(tap));
    const peak = e.local("f64");
    e.push(w.set(peak, this.#largest(taps.map(square))), add(this.#peaks, w.get(peak)));
    for (const [i, tap] of taps.entries()) {
      const faint = w.op("f64.lt", square(tap), w.op("f64.mul", w.get(peak), w.op("f64.const", FAINT ** 2)));
      e.push(add(this.#squares, square(tap)), w.if(faint, [add(this.#faintPeaks[i], w.get(peak))]));
    }
  }

  /** Stores the floor as a float32. */
  store(address: Expr): void {
    const e = this.#e;
    const { w } = e;
    const constant = (value: number): Code => w.op("f64.const", value);
    const faintShare = e.local("f64");
    const mostFaint = this.#largest(this.#faintPeaks.map((total) => w.get(total)));
    e.push(w.set(faintShare, w.op("f64.div", mostFaint, w.get(this.#peaks))));
    // Twice the cube: the lowest floor up to a sixth of the channels, as chance gives, and the highest from a half on.
    const cubed = range(0, 3).reduce<Code>((product) => w.op("f64.mul", product, w.get(faintShare)), constant(2));
    const share = w.op("f64.min", this.#largest([cubed, constant(SHARE_OF_NORM.min)]), constant(SHARE_OF_NORM.max));
    const floor = w.op("f64.mul", share, w.op("f64.sqrt", w.get(this.#squares)));
    e.push(w.access("f32.store", e.scalar(address), 0, w.op("f32.demote", floor)));
  }

  #largest(values: readonly Code[]): Code {
    return values.reduce((a, b) => this.#e.w.op("f64.max", a, b));
  }
}
