import type { CompilerOptions } from "../compiler/options.ts";
import { initThreads } from "../library/threads.ts";
import { note } from "./report.ts";

/** Starts the threads that `options` ask for, and returns how many to use. */
export async function startThreads({ target = "wasm", threads = 1 }: CompilerOptions): Promise<number> {
  if (target !== "wasm") return 1;
  const started = await initThreads(threads);
  if (started < threads) note(`note: workers could not be started, so this runs on ${started} of ${threads} threads.`);
  return Math.min(started, threads);
}
