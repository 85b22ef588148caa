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
export interface SharedPool {
  readonly pool: Pool;
  readonly threads: number;
  /** Resolves once its workers exist. They are sent only the programs that are loaded from then on. */
  readonly spawned: Promise<unknown>;
  isSpawned: boolean;
}

let current: SharedPool | undefined;

/** The pool for a session of `threads`. If it is not the one that a program was loaded with, that must be loaded again. */
export function sharedPool(threads: number): SharedPool {
  if (current && current.threads >= threads) return current;
  stopWorkers();
  const pool = new Pool();
  const spawned = pool.grow(threads, importer).then(() => {
    if (current === shared) shared.isSpawned = true;
    else pool.shrink(1);
  });
  const shared: SharedPool = { pool, threads, spawned, isSpawned: false };
  current = shared;
  return shared;
}

/**
 * Stops the workers. The next run starts new ones. Nothing else frees the memory of a released session: a worker that waits for
 * work allocates nothing, so it never collects the instances that it has been told to forget.
 */
export function stopWorkers(): void {
  current?.pool.shrink(1);
  current = undefined;
}
