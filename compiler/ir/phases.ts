/** Long work that can pause wherever it yields. If it is given up there, its `finally` blocks run. */
export type Phases<T> = Generator<void, T, void>;

/** Does all of `phases` without a pause. */
export function finish<T>(phases: Phases<T>): T {
  for (;;) {
    const step = phases.next();
    if (step.done) return step.value;
  }
}
