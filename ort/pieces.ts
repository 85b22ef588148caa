// Large data is hashed, copied and stored in pieces, so that no step holds up a page or doubles its memory.

export const PIECE_BYTES = 2 ** 22;

// The platform may read, write and hash on other threads meanwhile.
const MOST_AT_ONCE = 4;

const LONGEST_TASK_MILLISECONDS = 20;

export type Range = readonly [begin: number, end: number];

/** The pieces of `size` bytes. There is always at least one. */
export function piecesOf(size: number, pieceBytes = PIECE_BYTES): Range[] {
  const count = Math.max(Math.ceil(size / pieceBytes), 1);
  return Array.from({ length: count }, (_, i) => [i * pieceBytes, Math.min((i + 1) * pieceBytes, size)]);
}

/** A timer would do, but a page in the background gets only one a second. */
function nextTask(): Promise<void> {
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

/** Calls `action` on each item, a few at a time, and gives the results in order. If one fails, it first waits for those begun. */
export async function mapFewAtOnce<T, R>(items: readonly T[], action: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  const failures: unknown[] = [];
  let next = 0;
  const work = async (): Promise<void> => {
    while (next < items.length && failures.length === 0) {
      const position = next++;
      try {
        await pause();
        results[position] = await action(items[position]);
      } catch (error) {
        failures.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: MOST_AT_ONCE }, work));
  if (failures.length > 0) throw failures[0];
  return results;
}

/** Frees the buffer of `bytes` now, where the engine can. Pieces come faster than the collector would take them. */
export function discard({ buffer }: Uint8Array): void {
  (buffer as { transfer?(length: number): unknown }).transfer?.(0);
}
