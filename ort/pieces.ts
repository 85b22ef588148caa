// Large data is hashed, copied and stored in pieces, so that no step holds up a page or doubles its memory.

// Web Crypto copies what it hashes. Copies of this size reuse the same memory, and larger ones each get fresh pages.
export const PIECE_BYTES = 2 ** 19;

const LONGEST_TASK_MILLISECONDS = 20;

export type Range = readonly [begin: number, end: number];

/** The pieces of `size` bytes. There is always at least one. */
export function piecesOf(size: number, pieceBytes = PIECE_BYTES): Range[] {
  const count = Math.max(Math.ceil(size / pieceBytes), 1);
  return Array.from({ length: count }, (_, i) => [i * pieceBytes, Math.min((i + 1) * pieceBytes, size)]);
}

/** A timer would do, but a page in the background gets only one a second. */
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

/** Lets the event loop turn, unless it has lately. Awaiting a promise that has already settled does not. */
export function pause(): Promise<void> | undefined {
  if (performance.now() - lastPause < LONGEST_TASK_MILLISECONDS) return undefined;
  pausing ??= nextTask().then(() => {
    lastPause = performance.now();
    pausing = undefined;
  });
  return pausing;
}

/** A smaller buffer is left to the collector. */
export const SMALLEST_DISCARDED_BYTES = 2 ** 16;

/** Frees the buffer of `bytes` now, where the engine can. Weights come faster than the collector would take them. */
export function discard(bytes: Uint8Array): void {
  const buffer = bytes.buffer as ArrayBuffer & { transfer?(length: number): unknown };
  if (buffer.byteLength < SMALLEST_DISCARDED_BYTES) return;
  if (globalThis.process?.versions?.node) return void buffer.transfer?.(0);
  // In Chromium, `transfer` does not free a buffer that came from a Blob or a message. A message that is never delivered does.
  const { port1, port2 } = new MessageChannel();
  port1.postMessage(null, [buffer]);
  port1.close();
  port2.close();
}
