// The entry of the code that an artefact carries if its weights file is quantized.

/**
 * How some float32 weights are stored. As `float16` they are the 16 bits of each. As `int8` they are a float32 scale for each
 * channel and then a byte for each weight: `run` neighbours share a channel, and the channels take turns.
 */
export type Encoding =
  { readonly kind: "float16" } | { readonly kind: "int8"; readonly channels: number; readonly run: number };

/** A stretch of the weights file: how many bytes it has, where they go in the expanded weights, and their encoding, if any. */
export type Section = readonly [bytes: number, offset: number, encoding?: Encoding];

function expandFloat16(stored: Uint8Array, target: Float32Array): void {
  const units = Float32Array.from({ length: 64 }, (_, top) => (top & 32 ? -1 : 1) * 2 ** (Math.max(top & 31, 1) - 25));
  for (let i = 0; i < stored.length / 2; i++) {
    const bits = stored[2 * i] | (stored[2 * i + 1] << 8);
    target[i] = units[bits >> 10] * ((bits & 0x3ff) | (bits & 0x7c00 ? 0x400 : 0));
  }
}

function expandInt8(stored: Uint8Array, target: Float32Array, channels: number, run: number): void {
  const scales = new Float32Array(new Uint8Array(stored.subarray(0, 4 * channels)).buffer);
  const steps = new Int8Array(stored.buffer, stored.byteOffset + 4 * channels, stored.length - 4 * channels);
  for (let i = 0, channel = 0, left = run; i < steps.length; i++) {
    target[i] = steps[i] * scales[channel];
    if (--left > 0) continue;
    left = run;
    if (++channel === channels) channel = 0;
  }
}

/** Writes the weights that `stored` stands for, which are all finite, to the start of `target`. */
export function expand(stored: Uint8Array, encoding: Encoding, target: Float32Array): void {
  if (encoding.kind === "float16") expandFloat16(stored, target);
  else expandInt8(stored, target, encoding.channels, encoding.run);
}

export interface QuantizedManifest {
  readonly sections: readonly Section[];
  readonly expandedBytes: number;
}

/** `manifest`, with the function that makes plain weights of those in the file. */
export const withExpansion = <M extends QuantizedManifest>(manifest: M) => ({
  ...manifest,
  expand(file: Uint8Array): Uint8Array {
    const weights = new Uint8Array(manifest.expandedBytes);
    let next = 0;
    for (const [bytes, offset, encoding] of manifest.sections) {
      const stored = file.subarray(next, next + bytes);
      if (encoding) expand(stored, encoding, new Float32Array(weights.buffer, offset));
      else weights.set(stored, offset);
      next += bytes;
    }
    return weights;
  },
});
