import { type SourcePosition, TracefuseError } from "./errors.ts";
import type { TimeLimit } from "./manifest.ts";

/** The clock of one function. It reads `Date.now`, since an AudioWorklet has no other. */
export class Deadline {
  readonly #name: string;
  readonly #limit: TimeLimit;
  /** When each loop last reported a trip. */
  readonly #seen: Float64Array;
  #start = 0;

  constructor(name: string, limit: TimeLimit) {
    this.#name = name;
    this.#limit = limit;
    this.#seen = new Float64Array(limit.loops.length);
  }

  start(): void {
    this.#seen.fill(-Infinity);
    this.#start = Date.now();
  }

  /** Notes that `loop` has ended a trip, and throws if the time is up. */
  poll(loop: number): void {
    const { milliseconds, loops } = this.#limit;
    const elapsed = Date.now() - this.#start;
    this.#seen[loop] = elapsed;
    if (elapsed <= milliseconds) return;
    // Of nested loops, the one at fault is the outermost that was still making trips.
    const position: SourcePosition | null = loops[this.#seen.findIndex((time) => time > elapsed / 2)];
    throw new TracefuseError(
      "timeout",
      `${this.#name} was stopped in a loop after its timeout of ${milliseconds} ms. Check that the loop can end, or raise the timeout.`,
      position ?? undefined,
    );
  }
}
