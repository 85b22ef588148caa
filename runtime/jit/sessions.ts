import type { Gpu } from "../gpu/device.ts";
import { GpuSession } from "../gpu/session.ts";
import { newSharedMemory } from "../threads/memory.ts";
import { WorkerPool } from "../threads/pool.ts";
import type { Heap } from "../wasm/heap.ts";
import { newMemory } from "../wasm/memory.ts";
import { WasmSession } from "../wasm/session.ts";
import { StoredWeights } from "../wasm/stored-weights.ts";
import { keepFreedPages } from "./glibc.ts";

// The sessions that jitted functions and eager ops share. They are never closed: their blocks and buffers are reused.

/** The pool of all jitted functions, and the most threads that it has been asked for. */
export const processThreads = { pool: new WorkerPool(), requested: 1 };

let singleThreaded: WasmSession | undefined;
let threaded: WasmSession | undefined;
const gpuSessions = new WeakMap<Gpu, GpuSession>();

const newStore = (heap: Heap): StoredWeights => new StoredWeights(heap);

/** A page gets only about 124 memories, so there is one for all functions, and one of the shared kind for those with threads. */
export function sharedWasmSession(threads: number): WasmSession {
  if (!singleThreaded && !threaded) keepFreedPages();
  if (threads > 1) threaded ??= new WasmSession(newSharedMemory(), newStore, processThreads.pool);
  else singleThreaded ??= new WasmSession(newMemory(), newStore);
  return (threads > 1 ? threaded : singleThreaded) as WasmSession;
}

export function sharedGpuSession(gpu: Gpu): GpuSession {
  const session = gpuSessions.get(gpu) ?? new GpuSession(gpu);
  gpuSessions.set(gpu, session);
  return session;
}
