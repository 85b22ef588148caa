import { TracefuseError } from "./errors.ts";

/** Buffers start on a cache line. */
export const ALIGNMENT = 64;

/** Kept free at both ends of a memory: a vector load at the edge of a padded tensor may reach this far outside it. */
export const MARGIN = 64;

const PAGE_BYTES = 65536;

export const roundUp = (bytes: number): number => Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;

/** Makes the first `bytes` of `memory` usable. Growing detaches every earlier view of it. */
export function growTo(memory: WebAssembly.Memory, bytes: number): void {
  const missing = bytes + MARGIN - memory.buffer.byteLength;
  if (missing <= 0) return;
  try {
    memory.grow(Math.ceil(missing / PAGE_BYTES));
  } catch {
    const limit = "WebAssembly allows 4 GiB at most, and the host may allow less";
    throw new TracefuseError(
      "out-of-memory",
      `This call needs ${bytes} bytes of memory. ${limit}. Use smaller batches.`,
    );
  }
}
