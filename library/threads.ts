import { fail } from "../compiler/ir/location.ts";
import { isThreadCount, THREAD_COUNTS } from "../compiler/options.ts";
import { processThreads } from "../runtime/jit/sessions.ts";

const importer = (name: string): Promise<unknown> => import(/* @vite-ignore */ /* webpackIgnore: true */ name);

let starting: Promise<unknown> = Promise.resolve();

/**
 * Starts workers, so that `jit` can use up to `count` threads. Returns the number available, which is 1 without shared
 * memory.
 */
export async function initThreads(count: number): Promise<number> {
  if (!isThreadCount(count)) fail("invalid-argument", `initThreads needs ${THREAD_COUNTS}, as in initThreads(4).`);
  const { pool } = processThreads;
  starting = starting.then(async () => (await pool.grow(count, importer)).started);
  await starting;
  processThreads.requested = Math.max(processThreads.requested, count);
  return pool.size;
}

/**
 * Returns how many of the requested `threads` a jitted function can use. Throws if `initThreads` has not asked for that
 * many.
 */
export function availableThreads(threads = 1): number {
  if (threads > processThreads.requested) {
    fail(
      "invalid-option",
      `The option threads is ${threads}, but they have not been started. First await initThreads(${threads}).`,
    );
  }
  return Math.min(threads, processThreads.pool.size);
}
