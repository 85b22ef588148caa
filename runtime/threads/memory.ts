import { newMemory } from "../wasm/memory.ts";

/** The limit that a module with threads declares for its memory: 4 GiB. It accepts a memory with any lower limit too. */
export const MAX_SHARED_PAGES = 65536;

// 16 MiB. A host that refuses so little has no memories left.
const LEAST_SHARED_PAGES = 256;

/**
 * The largest memory for threads that the host gives. A shared memory cannot move, so it reserves addresses up to its limit,
 * and a phone may refuse 4 GiB of them.
 */
export function newSharedMemory(): WebAssembly.Memory {
  for (let maximum = MAX_SHARED_PAGES; ; maximum /= 2) {
    try {
      return newMemory({ initial: 1, maximum, shared: true });
    } catch (error) {
      if (maximum <= LEAST_SHARED_PAGES) throw error;
    }
  }
}
