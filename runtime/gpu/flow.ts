import { evaluateSize, type Sizes } from "../sizes.ts";
import { Deadline } from "../timeout.ts";
import type { CollectDownloads, Download } from "./device.ts";
import type { BufferPlace, GpuFunctionManifest, GpuStep } from "./manifest.ts";
import type { Submission } from "./submission.ts";

// Encodes the steps of a call. The host drives the loops and branches that do not fit in one kernel: it submits what it
// has, reads the condition back, and goes on. scripts/build.js drops the statements labelled OPTIONAL from artefacts
// that do not need them.

/** Encodes dispatches. When it needs a value from the GPU, it yields the buffer, and is resumed with the value. */
type DispatchEncoder = Generator<BufferPlace, void, number>;

type CountedLoop = Extract<GpuStep, { trips: unknown }>;

// Under a timeout, a counted loop queues its iterations in batches. A batch doubles while it takes less than this.
const BATCH_MILLISECONDS = 10;

function* encodeCall(submission: Submission, fn: GpuFunctionManifest, sizes: Sizes): DispatchEncoder {
  let deadline: Deadline | undefined;
  // A function with a timeout has a spare last slot. Reading it back is a way to wait until the GPU is idle.
  const idle: BufferPlace = ["slot", fn.slots.length - 1];
  const batches = new Map<CountedLoop, { size: number; queued: number; since: number }>();

  function poll(loop: number | undefined): void {
    OPTIONAL: if (loop !== undefined) deadline?.poll(loop);
  }

  /** If the iteration that was just encoded completes a batch, waits for the GPU and checks the timeout. */
  function* endTrip(step: CountedLoop): DispatchEncoder {
    const batch = batches.get(step) ?? { size: 1, queued: 0, since: Date.now() };
    batches.set(step, batch);
    if (++batch.queued < batch.size) return;
    yield idle;
    poll(step.loop);
    const quick = Date.now() - batch.since < BATCH_MILLISECONDS;
    batches.set(step, { size: quick ? 2 * batch.size : Math.ceil(batch.size / 2), queued: 0, since: Date.now() });
  }

  function* encode(steps: readonly GpuStep[]): DispatchEncoder {
    for (const step of steps) {
      if ("trips" in step) {
        for (let trips = evaluateSize(step.trips, sizes); trips > 0; trips--) {
          yield* encode(step.body);
          OPTIONAL: if (deadline) yield* endTrip(step);
        }
      } else if ("test" in step) {
        for (;;) {
          yield* encode(step.test);
          if (!(yield step.flag)) break;
          yield* encode(step.body);
          poll(step.loop);
        }
      } else if ("branches" in step) {
        const branch = Math.max(Math.min(yield step.index, step.branches.length - 1), 0);
        yield* encode(step.branches[branch]);
        poll(step.loops?.[branch]);
      } else if ("stage" in step) {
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

  OPTIONAL: if (fn.timeLimit) {
    deadline = new Deadline(fn.name, fn.timeLimit);
    // The work of earlier calls does not count.
    yield idle;
    deadline.start();
  }
  yield* encode(fn.dispatches);
}

/** Submits the steps of `fn`, and then `downloads`. It returns a promise only if a step had to wait for a value. */
export function runSteps(
  submission: Submission,
  fn: GpuFunctionManifest,
  downloads: readonly Download[],
): CollectDownloads | Promise<CollectDownloads> {
  const { table, sizes } = submission;
  const encoding = encodeCall(submission, fn, sizes);
  let done: boolean | undefined;
  const advance = (answer: number) =>
    submission.submit(() => {
      const next = encoding.next(answer);
      done = next.done;
      if (next.done) return downloads;
      const [kind, index] = next.value;
      return [table[kind][index], ...table.status].map((lease) => ({ lease, dtype: "int32", length: 1 }));
    });
  let collect = advance(0);
  if (done) return collect;
  return (async () => {
    while (!done) {
      const [[answer], status] = await collect();
      // After a failed check the sizes mean nothing, so the call ends.
      OPTIONAL: if (status?.[0] && fn.stages) encoding.return();
      // After a failed check, a loop's condition may never become false, so answer 0 to end it.
      collect = advance(status?.[0] ? 0 : answer);
    }
    return collect;
  })();
}
