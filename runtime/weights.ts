/**
 * A weight in the form that kernels read. Compiled code holds references, and a store on each device holds one copy for
 * all the references that are the same.
 */
export interface WeightRef {
  /** The constants that it is made of. Nobody writes to them. */
  readonly sources: readonly Uint8Array[];
  /** How it is laid out. `PLAIN` is the bytes of its one source as they are. */
  readonly layout: string;
  readonly bytes: number;
  /** Fills `target`, which is aligned and has `bytes` bytes. Without this, the `setup` of a module computes it from other weights. */
  write?(target: Uint8Array): void;
}

export const PLAIN = "plain";

/** A 32-bit hash, continued from `hash`. It takes a word at a time, so a file may be hashed in pieces of whole words. */
export function hashBytes(bytes: Uint8Array, hash = 0): number {
  const { length } = bytes;
  const words = new DataView(bytes.buffer, bytes.byteOffset, length);
  let state = hash;
  for (let i = 0; i < length; i += i + 4 <= length ? 4 : 1) {
    state = Math.imul(state ^ (i + 4 <= length ? words.getInt32(i, true) : bytes[i]), 0x85ebca6b);
    // Folding the high bits down keeps two changes of sign from cancelling.
    state ^= state >>> 15;
  }
  return state;
}

// The start of a weight is enough to tell most apart, and spares reading them all.
const SAMPLE_BYTES = 1024;

/** Text that is equal for references that are the same, and seldom for any others. */
export const weightKey = ({ layout, sources }: WeightRef): string =>
  `${layout} ${sources.map((source) => `${source.length} ${hashBytes(source.subarray(0, SAMPLE_BYTES))}`)}`;

function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  if (a.buffer === b.buffer && a.byteOffset === b.byteOffset) return true;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

/** Whether two references with one `weightKey` are the same. */
export const sameWeight = (a: WeightRef, b: WeightRef): boolean =>
  a.sources.every((source, i) => sameBytes(source, b.sources[i]));
