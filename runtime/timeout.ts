import { type SourcePosition, TracefuseError } from "./errors.ts";
import type { TimeLimit } from "./manifest.ts";

/** Enforces the timeout of one function. It uses `Date.now`, since an AudioWorklet has no `performance`. */
export class Deadline {
  readonly #name: string;
  readonly #limit: TimeLimit;
  /** For each loop, the elapsed time when it last finished an iteration. */
  readonly #lastPolled: Float64Array;
  #start = 0;

  constructor(name: string, limit: TimeLimit) {
    this.#name = name;
    this.#limit = limit;
    this.#lastPolled = new Float64Array(limit.loops.length);
  }

  start(): void {
    this.#lastPolled.fill(-Infinity);
    this.#start = Date.now();
  }

  /** Called when `loop` finishes an iteration. Throws if the time is up. */
  poll(loop: number): void {
    const { milliseconds, loops } = this.#limit;
    const elapsed = Date.now() - this.#start;
    this.#lastPolled[loop] = elapsed;
    if (elapsed <= milliseconds) return;
    // Among nested loops, blame the outermost one that was still iterating in the second half of the time.
    const position: SourcePosition | null = loops[this.#lastPolled.findIndex((time) => time > elapsed / 2)];
    throw new TracefuseError(
      "timeout",
      `${this.#name} was stopped in a loop after its timeout of ${milliseconds} ms. Check that the loop can end, or raise the timeout.`,
      position ?? undefined,
    );
  }
}
