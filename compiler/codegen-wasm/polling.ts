import type { LoopStep } from "../kernels/kernel.ts";
import { type LoopNumbers, type RoutineLoop, routineTripWork, steppedTripWork } from "../kernels/time-limit.ts";
import type { Code, Local } from "./binaryen/builder.ts";
import type { WasmEmitter } from "./emitter.ts";

// How many elements are computed between two checks of the clock. They take at most about a millisecond, and far
// longer than a check.
const WORK_PER_POLL = 2 ** 15;

type TripEmitter = (exitIf: (condition: Code) => Code) => readonly Code[];

/**
 * Emits the loops of one function. Under a timeout, each loop counts its trips and calls the host's `poll` now and
 * then.
 */
export class Polling {
  readonly #e: WasmEmitter;
  readonly #numbers: LoopNumbers | undefined;
  /** The counters of the loops around the one being made. */
  readonly #enclosing: Local[] = [];

  constructor(e: WasmEmitter, numbers: LoopNumbers | undefined) {
    this.#e = e;
    this.#numbers = numbers;
  }

  get isOn(): boolean {
    return this.#numbers !== undefined;
  }

  /** Runs `trip` again and again, until it leaves through what `exitIf` makes. */
  forever(loop: LoopStep | RoutineLoop, trip: TripEmitter): Code {
    const { w } = this.#e;
    const number = this.#numbers?.get(loop);
    if (number === undefined) return w.forever(trip);
    w.importFunction("poll", 1);
    const trips = Math.ceil(WORK_PER_POLL / ("control" in loop ? steppedTripWork(loop) : routineTripWork(loop)));
    // The counter is not reset when the loop starts, so that many short runs of the loop add up.
    const counter = this.#e.local("i32");
    return w.forever((exitIf) => {
      this.#enclosing.push(counter);
      const body = trip(exitIf);
      this.#enclosing.pop();
      const count = w.increment(counter, 1);
      // The call is outside the hot loop, where it would cost registers. It also makes the enclosing loops poll on
      // their next trip.
      return [
        w.doWhile([...body, count], w.op("i32.lt_s", w.get(counter), w.i32(trips))),
        w.call("poll", [w.i32(number)]),
        w.set(counter, w.i32(0)),
        ...this.#enclosing.map((outer) => w.set(outer, w.i32(WORK_PER_POLL))),
      ];
    });
  }
}
