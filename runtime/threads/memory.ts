import { newMemory } from "../wasm/memory.ts";

/** The limit that a module with threads declares for its memory: 4 GiB. It accepts a memory with any lower limit too. */
export const MAX_SHARED_PAGES = 65536;

// 16 MiB. A host that refuses so little has no memories left.
const MIN_SHARED_PAGES = 256;

/**
 * Creates the largest shared memory that the host allows. A shared memory cannot move, so it reserves address space up
 * to its limit, and a phone may refuse to reserve 4 GiB.
 */
export function newSharedMemory(): WebAssembly.Memory {
  for (let maximum = MAX_SHARED_PAGES; ; maximum /= 2) {
    try {
      return newMemory({ initial: 1, maximum, shared: true });
    } catch (error) {
      if (maximum <= MIN_SHARED_PAGES) throw error;
    }
  }
}
