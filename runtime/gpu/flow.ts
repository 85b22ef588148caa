import { evaluateSize } from "../sizes.ts";
import type { BufferPlace, GpuStep } from "./manifest.ts";
import type { Driver, Submission } from "./submission.ts";

// The entry of the code that a WebGPU artefact carries if the host has to drive a loop or a branch.

/** Yields the place of each value that it needs. */
function* encode(submission: Submission, steps: readonly GpuStep[]): Generator<BufferPlace, void, number> {
  const inner = (region: readonly GpuStep[]) => encode(submission, region);
  for (const step of steps) {
    if ("trips" in step) {
      for (let trips = evaluateSize(step.trips, submission.sizes); trips > 0; trips--) yield* inner(step.body);
    } else if ("test" in step) {
      for (yield* inner(step.test); yield step.flag; yield* inner(step.test)) yield* inner(step.body);
    } else if ("branches" in step) {
      yield* inner(step.branches[Math.max(Math.min(yield step.index, step.branches.length - 1), 0)]);
    } else {
      submission.dispatch(step);
    }
  }
}

/** Runs any steps. Where the next depends on a value, it submits what it has and waits for that. */
export const driveFlow: Driver = (submission, steps, wanted) => {
  const program = encode(submission, steps);
  const { table } = submission;
  let done: boolean | undefined;
  const advance = (answer: number) =>
    submission.submit(() => {
      const asked = program.next(answer);
      done = asked.done;
      if (asked.done) return wanted;
      const [kind, index] = asked.value;
      return [table[kind][index], ...table.status].map((lease) => ({ lease, dtype: "int32", length: 1 }));
    });
  let collect = advance(0);
  if (done) return collect;
  return (async () => {
    while (!done) {
      const [[answer], status] = await collect();
      // After a failed check the state may never meet a loop's condition.
      collect = advance(status?.[0] ? 0 : answer);
    }
    return collect;
  })();
};
