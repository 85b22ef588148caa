// Conversions between numbers and the bits of float16 and bfloat16. Tensors store both as float32.

export type HalfDType = "float16" | "bfloat16";

const word = new Uint32Array(1);
const float = new Float32Array(word.buffer);

function float16Value(bits: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  if (exponent === 0x1f) return fraction ? NaN : sign * Infinity;
  return sign * (exponent === 0 ? fraction : (0x400 + fraction) * (1 << (exponent - 1))) * 2 ** -24;
}

function float16Bits(bits: number): number {
  const sign = (bits >>> 16) & 0x8000;
  const exponent = (bits >>> 23) & 0xff;
  const fraction = bits & 0x7fffff;
  if (exponent === 0xff && fraction) return 0x7e00;
  // 113 is the float32 exponent of the smallest normal float16. Each step below it drops one more bit of the fraction.
  const dropped = Math.min(13 + Math.max(113 - exponent, 0), 25);
  const significand = 0x800000 + fraction;
  const rounded = (significand + (1 << (dropped - 1)) - 1 + ((significand >> dropped) & 1)) >> dropped;
  return sign | Math.min((Math.max(exponent - 113, 0) << 10) + rounded, 0x7c00);
}

const bfloat16Bits = (bits: number): number =>
  (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16;

/** Rounds `value` to float32 and then to `dtype`, with ties to even, and returns the 16 bits. */
export function halfBits(dtype: HalfDType, value: number): number {
  float[0] = value;
  return (dtype === "float16" ? float16Bits : bfloat16Bits)(word[0]);
}

/** The number that the low 16 of `bits` stand for. */
export function halfValue(dtype: HalfDType, bits: number): number {
  if (dtype === "float16") return float16Value(bits);
  word[0] = bits << 16;
  return float[0];
}

export const roundToHalf = (dtype: HalfDType, value: number): number => halfValue(dtype, halfBits(dtype, value));
