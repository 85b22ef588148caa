import { evaluateSize, type Sizes } from "../sizes.ts";
import { Deadline } from "../timeout.ts";
import type { Collect, Download } from "./device.ts";
import type { BufferPlace, GpuFunctionManifest, GpuStep } from "./manifest.ts";
import type { Submission } from "./submission.ts";

// The host drives the loops and branches that do not fit one kernel.

/** Encodes dispatches, and yields the place of each value that it has to wait for. */
type Encoding = Generator<BufferPlace, void, number>;

type CountedLoop = Extract<GpuStep, { trips: unknown }>;

// Under a timeout, a counted loop queues more trips at once for as long as waiting for them takes less than this.
const BATCH_MILLISECONDS = 10;

function* encodeCall(submission: Submission, fn: GpuFunctionManifest, sizes: Sizes): Encoding {
  let deadline: Deadline | undefined;
  // The last slot of a function with a timeout is there to be waited for.
  const idle: BufferPlace = ["slot", fn.slots.length - 1];
  const batches = new Map<CountedLoop, { size: number; queued: number; since: number }>();

  function poll(loop: number | undefined): void {
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: if (loop !== undefined) deadline?.poll(loop);
  }

  /** Waits for the GPU and looks at the clock, if the trip that has just been encoded fills a batch. */
  function* endTrip(step: CountedLoop): Encoding {
    const batch = batches.get(step) ?? { size: 1, queued: 0, since: Date.now() };
    batches.set(step, batch);
    if (++batch.queued < batch.size) return;
    yield idle;
    poll(step.loop);
    const quick = Date.now() - batch.since < BATCH_MILLISECONDS;
    batches.set(step, { size: quick ? 2 * batch.size : Math.ceil(batch.size / 2), queued: 0, since: Date.now() });
  }

  function* encode(steps: readonly GpuStep[]): Encoding {
    for (const step of steps) {
      if ("trips" in step) {
        for (let trips = evaluateSize(step.trips, sizes); trips > 0; trips--) {
          yield* encode(step.body);
          // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
          OPTIONAL: if (deadline) yield* endTrip(step);
        }
      } else if ("test" in step) {
        for (yield* encode(step.test); yield step.flag; yield* encode(step.test)) {
          yield* encode(step.body);
          poll(step.loop);
        }
      } else if ("branches" in step) {
        const branch = Math.max(Math.min(yield step.index, step.branches.length - 1), 0);
        yield* encode(step.branches[branch]);
        poll(step.loops?.[branch]);
      } else if ("stage" in step) {
        // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
        OPTIONAL: {
          const values: number[] = [];
          for (const place of step.values) values.push(yield place);
          submission.stages?.begin(step.stage, values);
        }
      } else {
        submission.dispatch(step);
      }
    }
  }

  // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
  OPTIONAL: if (fn.timeLimit) {
    deadline = new Deadline(fn.name, fn.timeLimit);
    // The work of earlier calls does not count.
    yield idle;
    deadline.start();
  }
  yield* encode(fn.dispatches);
}

/** Runs the steps of `fn`, and gives what collects `wanted`. Where a step depends on a value, it submits what it has and waits. */
export function runSteps(
  submission: Submission,
  fn: GpuFunctionManifest,
  wanted: readonly Download[],
): Collect | Promise<Collect> {
  const { table, sizes } = submission;
  const encoding = encodeCall(submission, fn, sizes);
  let done: boolean | undefined;
  const advance = (answer: number) =>
    submission.submit(() => {
      const asked = encoding.next(answer);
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
      // After a failed check the sizes mean nothing, so the call ends.
      // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
      OPTIONAL: if (status?.[0] && fn.stages) encoding.return();
      // After a failed check the state may never meet a loop's condition.
      collect = advance(status?.[0] ? 0 : answer);
    }
    return collect;
  })();
}
