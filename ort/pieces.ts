import { inNode } from "../runtime/host.ts";

// Large data is hashed, copied and stored in pieces, so that no step holds up a page or doubles its memory.

// Web Crypto copies what it hashes. Copies of this size reuse the same memory, and larger ones each get fresh pages.
export const PIECE_BYTES = 2 ** 19;

const MAX_TASK_MILLISECONDS = 20;

export type Range = readonly [begin: number, end: number];

/** Splits `size` bytes into ranges. There is always at least one. */
export function piecesOf(size: number, pieceBytes = PIECE_BYTES): Range[] {
  const count = Math.max(Math.ceil(size / pieceBytes), 1);
  return Array.from({ length: count }, (_, i) => [i * pieceBytes, Math.min((i + 1) * pieceBytes, size)]);
}

/** Resolves in the next task. It avoids timers, since a page in the background gets only one a second. */
function nextTask(): Promise<void> {
  // In Node the first message on a channel loads an HTTP client.
  if (typeof setImmediate === "function") return new Promise((resolve) => setImmediate(resolve));
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(0);
  });
}

let lastPause = 0;
let pausing: Promise<void> | undefined;

/** Yields to the event loop, unless that happened recently. Awaiting a resolved promise is not enough to yield. */
export function pause(): Promise<void> | undefined {
  if (performance.now() - lastPause < MAX_TASK_MILLISECONDS) return undefined;
  pausing ??= nextTask().then(() => {
    lastPause = performance.now();
    pausing = undefined;
  });
  return pausing;
}

/** A smaller buffer is left to the collector. */
export const MIN_DISCARDED_BYTES = 2 ** 16;

/**
 * Frees the buffer of `bytes` now, if the engine can. Weights arrive faster than the garbage collector would free them.
 */
export function discard(bytes: Uint8Array): void {
  const buffer = bytes.buffer as ArrayBuffer & { transfer?(length: number): unknown };
  if (buffer.byteLength < MIN_DISCARDED_BYTES) return;
  if (inNode()) return void buffer.transfer?.(0);
  // In Chromium, `transfer` does not free a buffer that came from a Blob or a message. A message that is never delivered does.
  const { port1, port2 } = new MessageChannel();
  port1.postMessage(null, [buffer]);
  port1.close();
  port2.close();
}
