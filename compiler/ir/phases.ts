/**
 * A long computation, written as a generator that yields between phases. `jit` runs it straight through, and `compile`
 * pauses at each `yield` to check its abort signal. If it is abandoned there, its `finally` blocks run.
 */
export type Phases<T> = Generator<void, T, void>;

/** Runs `phases` to the end without pausing. */
export function runPhases<T>(phases: Phases<T>): T {
  for (;;) {
    const step = phases.next();
    if (step.done) return step.value;
  }
}
