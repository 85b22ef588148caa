import type { TypedArray } from "../runtime/arrays.ts";

// Between the little-endian bytes of a file and the arrays that hold elements in memory.

export type Elements = TypedArray | BigInt64Array | BigUint64Array;

interface Codec {
  /** The bytes that one element takes in a file. */
  readonly width: number;
  /** May keep or change `buffer`. */
  decode(buffer: ArrayBuffer): Elements;
  encode(data: Elements): ArrayBufferView;
}

function float16Value(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 0x1f, bits & 0x3ff];
  if (exponent === 0x1f) return fraction ? NaN : sign * Infinity;
  return exponent === 0 ? sign * fraction * 2 ** -24 : sign * (0x400 + fraction) * 2 ** (exponent - 25);
}

/** The float16 nearest to the float32 that has these bits, with ties to even. */
function float16Bits(bits: number): number {
  const [sign, exponent, fraction] = [(bits >>> 16) & 0x8000, (bits >>> 23) & 0xff, bits & 0x7fffff];
  if (exponent === 0xff && fraction) return 0x7e00;
  // 113 is the exponent of the least normal float16. Below it, each step costs one more bit.
  const scaled = (0x800000 + fraction) / 2 ** (13 + Math.max(113 - exponent, 0));
  const rounded = scaled % 2 === 0.5 ? Math.floor(scaled) : Math.round(scaled);
  return sign | Math.min((Math.max(exponent - 113, 0) << 10) + rounded, 0x7c00);
}

const bfloat16Bits = (bits: number): number =>
  (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16;

const narrowing = (narrow: (bits: number) => number) => (data: Elements) =>
  new Uint16Array(new Uint32Array(data.buffer, data.byteOffset, data.length).map(narrow));

const verbatim = (array: { new (buffer: ArrayBuffer): Elements; BYTES_PER_ELEMENT: number }): Codec => ({
  width: array.BYTES_PER_ELEMENT,
  decode: (buffer) => new array(buffer),
  encode: (data) => data,
});

const CODECS = {
  bool: { ...verbatim(Uint8Array), decode: (buffer) => new Uint8Array(buffer).map((byte) => +(byte !== 0)) },
  int8: verbatim(Int8Array),
  uint8: verbatim(Uint8Array),
  int16: verbatim(Int16Array),
  uint16: verbatim(Uint16Array),
  int32: verbatim(Int32Array),
  uint32: verbatim(Uint32Array),
  int64: verbatim(BigInt64Array),
  uint64: verbatim(BigUint64Array),
  float16: {
    width: 2,
    decode: (buffer) => new Float32Array(new Uint16Array(buffer)).map(float16Value),
    encode: narrowing(float16Bits),
  },
  bfloat16: {
    width: 2,
    decode: (buffer) => new Float32Array(new Uint32Array(new Uint16Array(buffer)).map((bits) => bits << 16).buffer),
    encode: narrowing(bfloat16Bits),
  },
  float32: verbatim(Float32Array),
  float64: verbatim(Float64Array),
  complex64: { ...verbatim(Float32Array), width: 8 },
} satisfies Record<string, Codec>;

/** What a file may hold, which is more than a tensor can. */
export type FileDType = keyof typeof CODECS;

/** An array in row-major order. The 16-bit floats are widened to a `Float32Array`, and complex pairs interleaved. */
export interface FileArray {
  readonly dtype: FileDType;
  readonly shape: readonly number[];
  readonly data: Elements;
}

export const widthOf = (dtype: FileDType): number => CODECS[dtype].width;

/** The elements in `buffer`, which the caller gives up. */
export const decodeElements = (dtype: FileDType, buffer: ArrayBuffer): Elements => CODECS[dtype].decode(buffer);

/** The bytes of the elements, which may be a view of `data`. */
export function encodeElements({ dtype, data }: FileArray): Uint8Array {
  const { buffer, byteOffset, byteLength } = CODECS[dtype].encode(data);
  return new Uint8Array(buffer, byteOffset, byteLength);
}
