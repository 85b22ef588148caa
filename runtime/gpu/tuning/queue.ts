// Runs the timing of all programs, one kernel at a time, so that one measurement does not disturb another.

/** A program with kernels to time. */
export interface TuningClient {
  /** False where timing is done only when it is awaited. */
  readonly inBackground: boolean;
  /** Times one kernel, and gives false if none was waiting. It never rejects. */
  tuneNext(): Promise<boolean>;
}

// Between two measurements the GPU is left to the program's own work for this long.
const PAUSE_MILLISECONDS = 20;

/** A program that is dropped needs no tuning, so none is held alive. */
const waiting = new Set<WeakRef<TuningClient>>();
let running: Promise<void> | undefined;
/** How many callers await the tuning. */
let awaiting = 0;
let endPause: (() => void) | undefined;

/** Waits a little, unless the tuning is awaited. A process that has nothing else to do exits here. */
export function pause(): Promise<void> {
  return new Promise((resolve) => {
    if (awaiting > 0) return resolve();
    endPause = resolve;
    const timer = setTimeout(resolve, PAUSE_MILLISECONDS) as unknown as { unref?(): void };
    timer.unref?.();
    if (typeof timer === "number") (globalThis as { Deno?: { unrefTimer(id: number): void } }).Deno?.unrefTimer(timer);
  });
}

function nextDue(): WeakRef<TuningClient> | undefined {
  for (const ref of waiting) {
    const client = ref.deref();
    if (!client) waiting.delete(ref);
    else if (client.inBackground || awaiting > 0) return ref;
  }
  return undefined;
}

async function drain(): Promise<void> {
  await pause();
  for (let ref = nextDue(); ref; ref = nextDue()) {
    waiting.delete(ref);
    if (await ref.deref()?.tuneNext()) waiting.add(ref);
  }
  running = undefined;
}

/** Notes that a client has a kernel to time. */
export function requestTuning(client: WeakRef<TuningClient>): void {
  waiting.add(client);
  if (nextDue()) running ??= drain();
}

/**
 * Times the schedules of the heavy kernels that have been called so far on WebGPU, and resolves when later calls of
 * like sizes will use the fastest. That happens in the background anyway, except on a software adapter.
 */
export async function tuneWebGpu(): Promise<void> {
  awaiting++;
  endPause?.();
  running ??= drain();
  await running;
  awaiting--;
}
