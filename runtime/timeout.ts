import { type SourcePosition, TracefuseError } from "./errors.ts";
import type { GpuModelManifest, GpuStep } from "./gpu/manifest.ts";
import type { TimeLimit } from "./manifest.ts";
import { FRAME, type Link, type WasmExports } from "./wasm/frame.ts";
import type { WasmModelManifest } from "./wasm/model.ts";

// Only an artefact that was compiled with a timeout includes this file, as a script of its own.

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

/** `instantiate` for a module whose loops call `env.poll`, which leaves them by throwing. */
export const instantiateTimed =
  (functions: WasmModelManifest["functions"]): Link =>
  (module, memory, env) => {
    let running: Deadline;
    const imports = { env: { ...env, memory, poll: (loop: number) => running.poll(loop) } };
    const exports = new WebAssembly.Instance(module, imports).exports as unknown as WasmExports;
    const entries = functions.map(({ name, timeLimit, symbols, readLog }, position) => {
      const entry = exports[position];
      if (!timeLimit) return entry;
      const deadline = new Deadline(name, timeLimit);
      return (frame: number): void => {
        running = deadline;
        deadline.start();
        try {
          entry(frame);
        } catch (error) {
          // What was printed or has failed by now comes first. Without a log, the caller reports the failure.
          const words = new Uint32Array(memory.buffer, frame);
          const sizes = new Map(symbols.map((symbol, i) => [String(symbol), words[FRAME.sizes + i]]));
          readLog?.(memory.buffer, words[FRAME.scratch], sizes);
          if (words[FRAME.status] === 0) throw error;
        }
      };
    });
    return { ...exports, ...entries };
  };

export const timedOnWasm = (manifest: WasmModelManifest): WasmModelManifest => ({
  ...manifest,
  instantiate: instantiateTimed(manifest.functions),
});

// A counted loop queues more trips at once for as long as waiting for them takes less than this.
const BATCH_MILLISECONDS = 10;

/** Steps that are worked out while they are encoded. The encoder only iterates over them, and one call at a time. */
const lazily = (steps: () => Iterator<GpuStep>) => ({ [Symbol.iterator]: steps }) as unknown as readonly GpuStep[];

function timedSteps(steps: readonly GpuStep[], deadline: Deadline, wait: GpuStep): readonly GpuStep[] {
  let calls = 0;

  const polled = (loop: number | undefined, block: readonly GpuStep[]): readonly GpuStep[] =>
    loop === undefined
      ? block
      : lazily(function* () {
          yield* block;
          deadline.poll(loop);
        });

  function batched(loop: number, block: readonly GpuStep[]): readonly GpuStep[] {
    let [call, size, queued, since] = [0, 1, 0, 0];
    return lazily(function* () {
      // Another call may have other sizes, and slower trips.
      if (call !== calls) [call, size, queued, since] = [calls, 1, 0, Date.now()];
      yield* block;
      if (++queued < size) return;
      yield wait;
      deadline.poll(loop);
      const quick = Date.now() - since < BATCH_MILLISECONDS;
      [size, queued, since] = [quick ? 2 * size : Math.ceil(size / 2), 0, Date.now()];
    });
  }

  const convert = (block: readonly GpuStep[]): GpuStep[] =>
    block.map((step) => {
      if ("trips" in step) return { ...step, body: batched(step.loop as number, convert(step.body)) };
      if ("test" in step) return { ...step, test: convert(step.test), body: polled(step.loop, convert(step.body)) };
      if (!("branches" in step)) return step;
      return { ...step, branches: step.branches.map((branch, i) => polled(step.loops?.[i], convert(branch))) };
    });

  const converted = convert(steps);
  return lazily(function* () {
    // The work of earlier calls does not count.
    yield wait;
    calls++;
    deadline.start();
    yield* converted;
  });
}

/** `manifest` with loops that look at the clock. The last slot of a function that has any is there to be waited for. */
export const timedOnGpu = <M extends GpuModelManifest>(manifest: M): M => ({
  ...manifest,
  functions: manifest.functions.map((fn) => {
    if (!fn.timeLimit) return fn;
    const wait: GpuStep = { index: ["slot", fn.slots.length - 1], branches: [[]] };
    return { ...fn, dispatches: timedSteps(fn.dispatches, new Deadline(fn.name, fn.timeLimit), wait) };
  }),
});
