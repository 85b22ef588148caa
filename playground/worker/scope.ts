// One worker runs source after source, and a source can leave timers and callbacks behind. So each gets a console and
// timer functions of its own, which stop working when the next source begins.

type Log = (...values: unknown[]) => void;

/** The methods of a console that print. */
export const printingMethods = (log: Log) => ({ log, debug: log, info: log, warn: log, error: log });

export class Scope {
  /** What the source sees in place of the globals of these names. */
  readonly globals: Readonly<Record<string, unknown>>;
  readonly #cancellations: (() => void)[] = [];
  #isOpen = true;

  constructor(log: Log) {
    this.globals = {
      console: { ...console, ...printingMethods((...values) => this.#isOpen && log(...values)) },
      setTimeout: this.#cancellable(setTimeout, clearTimeout),
      setInterval: this.#cancellable(setInterval, clearInterval),
      requestAnimationFrame: this.#cancellable(globalThis.requestAnimationFrame, globalThis.cancelAnimationFrame),
    };
  }

  close(): void {
    this.#isOpen = false;
    for (const cancel of this.#cancellations.splice(0)) cancel();
  }

  #cancellable<Args extends unknown[], Id>(start: (...args: Args) => Id, cancel: (id: Id) => void) {
    return (...args: Args): Id | undefined => {
      if (!this.#isOpen) return undefined;
      const id = start(...args);
      this.#cancellations.push(() => cancel(id));
      return id;
    };
  }
}
