/**
 * A reference to a weight in the layout that kernels read. Compiled code holds references, and the `WeightStore` of
 * each device holds one copy for all equal references.
 */
export interface WeightRef {
  /** The constants that it is made of. Nobody writes to them. */
  readonly sources: readonly Uint8Array[];
  /** How it is laid out. `PLAIN` is the bytes of its one source as they are. */
  readonly layout: string;
  readonly bytes: number;
  /**
   * Writes the weight into `target`, which is aligned and has `bytes` bytes. If this is missing, the module's `setup`
   * function computes the weight from other weights.
   */
  write?(target: Uint8Array): void;
}

export const PLAIN = "plain";

/**
 * A 32-bit hash. To hash a file in pieces, pass the previous result as `hash`, and cut only at whole words. Weights
 * files store these values, so the function must not change.
 */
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

// Hashing the start of a weight tells most weights apart, without reading all of each.
const SAMPLE_BYTES = 1024;

/** A hash key: equal weights have equal keys, and others seldom do. `sameWeight` resolves collisions. */
export const weightKey = ({ layout, sources }: WeightRef): string =>
  `${layout} ${sources.map((source) => `${source.length} ${hashBytes(source.subarray(0, SAMPLE_BYTES))}`)}`;

/** Compares two arrays of the same length. */
export function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  if (a.buffer === b.buffer && a.byteOffset === b.byteOffset) return true;
  const { length } = a;
  const left = new DataView(a.buffer, a.byteOffset, length);
  const right = new DataView(b.buffer, b.byteOffset, length);
  let i = 0;
  for (; i + 4 <= length; i += 4) if (left.getInt32(i, true) !== right.getInt32(i, true)) return false;
  for (; i < length; i++) if (a[i] !== b[i]) return false;
  return true;
}

/** Whether two references with one `weightKey` are the same. */
export const sameWeight = (a: WeightRef, b: WeightRef): boolean =>
  a.sources.every((source, i) => sameBytes(source, b.sources[i]));
