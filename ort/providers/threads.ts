import { Pool } from "../../runtime/threads/pool.ts";

// The workers that all sessions share.

const importer = (name: string): Promise<unknown> => import(/* @vite-ignore */ /* webpackIgnore: true */ name);

/** ONNX Runtime Web's default, too, is half of the cores, and at most this many. */
const MOST_BY_DEFAULT = 4;

/** How many threads a session gets that asks for `requested`, or for 0 to leave the choice to the host. */
export async function usableThreads(requested: number): Promise<number> {
  const inNode = Boolean(globalThis.process?.versions?.node);
  if (typeof SharedArrayBuffer === "undefined" || !(inNode || globalThis.crossOriginIsolated)) return 1;
  if (requested > 0) return requested;
  const system = inNode ? ((await importer("node:os")) as { availableParallelism(): number }) : undefined;
  const cores = system?.availableParallelism() ?? globalThis.navigator?.hardwareConcurrency ?? 1;
  return Math.min(Math.ceil(cores / 2), MOST_BY_DEFAULT);
}

/** A pool, and the most threads that it serves. */
class SharedPool {
  readonly pool = new Pool();
  readonly threads: number;
  /**
   * Resolves once its workers have started, have failed to, or have been stopped. A caller must wait for that: a loop of runs
   * never yields to the event loop, so it would never hear from them.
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

/** The pool for a session of `threads`. If it is not the one that a program was linked with, that must be linked again. */
export function sharedPool(threads: number): SharedPool {
  if (current && current.threads >= threads) return current;
  stopWorkers();
  current = new SharedPool(threads);
  return current;
}

/**
 * Stops the workers. The next run starts new ones. Nothing else frees the memory of a released session: a worker that waits for
 * work allocates nothing, so it never collects the instances that it has been told to forget.
 */
export function stopWorkers(): void {
  current?.stop();
  current = undefined;
}
