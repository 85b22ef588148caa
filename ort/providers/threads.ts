import { inNode } from "../../runtime/host.ts";
import { WorkerPool } from "../../runtime/threads/pool.ts";

// The workers that all sessions share.

const importer = (name: string): Promise<unknown> => import(/* @vite-ignore */ /* webpackIgnore: true */ name);

/** ONNX Runtime Web's default, too, is half of the cores, and at most this many. */
const MAX_DEFAULT_THREADS = 4;

/** How many threads a session gets. A `requested` count of 0 leaves the choice to the host. */
export async function usableThreads(requested: number): Promise<number> {
  if (typeof SharedArrayBuffer === "undefined" || !(inNode() || globalThis.crossOriginIsolated)) return 1;
  if (requested > 0) return requested;
  const system = inNode() ? ((await importer("node:os")) as { availableParallelism(): number }) : undefined;
  const cores = system?.availableParallelism() ?? globalThis.navigator?.hardwareConcurrency ?? 1;
  return Math.min(Math.ceil(cores / 2), MAX_DEFAULT_THREADS);
}

/** A pool, and the most threads that it serves. */
class SharedPool {
  readonly pool = new WorkerPool();
  readonly threads: number;
  /**
   * Resolves once its workers have started, failed to start, or been stopped. Callers must await it: a loop of runs
   * never yields to the event loop, so it would never see the workers' replies.
   */
  readonly settled: Promise<void>;
  isSettled = false;
  #isStopped = false;
  #settle!: () => void;

  constructor(threads: number) {
    this.threads = threads;
    this.settled = new Promise((resolve) => {
      this.#settle = resolve;
    });
    void this.#start();
  }

  async #start(): Promise<void> {
    const { started } = await this.pool.grow(this.threads, importer);
    if (this.#isStopped) this.pool.shrink(1);
    await started;
    this.isSettled = true;
    this.#settle();
  }

  stop(): void {
    this.#isStopped = true;
    this.pool.shrink(1);
    this.#settle();
  }
}

let current: SharedPool | undefined;

/**
 * Returns a pool with at least `threads`. A program that was instantiated with another pool must be instantiated again.
 */
export function sharedPool(threads: number): SharedPool {
  if (current && current.threads >= threads) return current;
  stopWorkers();
  current = new SharedPool(threads);
  return current;
}

/**
 * Stops the workers. The next run starts new ones. This is the only way to free the memory of a released session: an
 * idle worker allocates nothing, so its garbage collector never frees the instances that it was told to forget.
 */
export function stopWorkers(): void {
  current?.stop();
  current = undefined;
}
