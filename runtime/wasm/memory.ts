import { TracefuseError } from "../errors.ts";

/** Buffers start on a cache line. */
export const ALIGNMENT = 64;

/** Kept free at both ends of a memory: a vector load at the edge of a padded tensor may reach this far outside it. */
export const MARGIN = 64;

export const PAGE_BYTES = 65536;

/** All that a 32-bit address can reach. */
export const MAX_MEMORY_BYTES = 4_294_967_296;

/** Rounds `bytes` up to a multiple of `ALIGNMENT`. */
export const roundUp = (bytes: number): number => Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;

export const memoryShortage = (bytes: number): TracefuseError =>
  new TracefuseError(
    "out-of-memory",
    `This call needs ${bytes} bytes of memory. WebAssembly allows 4 GiB at most, and the host may allow less. Use smaller batches.`,
  );

/** Makes the first `bytes` of `memory` usable. Growing detaches every earlier view of it. */
export function growTo(memory: WebAssembly.Memory, bytes: number): void {
  const missing = bytes + MARGIN - memory.buffer.byteLength;
  if (missing <= 0) return;
  try {
    memory.grow(Math.ceil(missing / PAGE_BYTES));
  } catch {
    throw memoryShortage(bytes);
  }
}

/** Creates a memory. Throws a `TracefuseError` if the host has none left. */
export function newMemory(descriptor: WebAssembly.MemoryDescriptor = { initial: 1 }): WebAssembly.Memory {
  try {
    return new WebAssembly.Memory(descriptor);
  } catch {
    throw new TracefuseError(
      "out-of-memory",
      "The host has no more WebAssembly memories: a page gets about 120. Load a model once and share it, and close those that are no longer needed.",
    );
  }
}
