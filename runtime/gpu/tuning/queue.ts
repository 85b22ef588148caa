// The tuning queue of the process. It times one kernel at a time, so that measurements do not disturb each other.

/** A program with kernels to time. */
export interface TuningClient {
  /** If false, its kernels are timed only while someone awaits `tuneWebGpu`. */
  readonly inBackground: boolean;
  /** Times one kernel, and returns false if none was waiting. It never rejects. */
  tuneNext(): Promise<boolean>;
}

// Between two measurements the GPU is left to the program's own work for this long.
const PAUSE_MILLISECONDS = 20;

/** The references are weak, since a program that has been dropped needs no tuning. */
const waiting = new Set<WeakRef<TuningClient>>();
let running: Promise<void> | undefined;
/** How many callers await the tuning. */
let awaiting = 0;
let endPause: (() => void) | undefined;

/** Waits briefly, unless someone awaits the tuning. The timer does not keep the process alive. */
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
