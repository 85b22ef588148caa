import type { TypedArray } from "../../runtime/arrays.ts";
import { type HalfDType, halfBits, halfValue } from "../../runtime/half.ts";

// Converts between the little-endian bytes of a file and typed arrays.

export type Elements = TypedArray | BigInt64Array | BigUint64Array;

interface Codec {
  /** The bytes that one element takes in a file. */
  readonly width: number;
  /** May keep or change `buffer`. */
  decode(buffer: ArrayBuffer): Elements;
  encode(data: Elements): ArrayBufferView;
}

const half = (dtype: HalfDType): Codec => ({
  width: 2,
  decode: (buffer) => new Float32Array(new Uint16Array(buffer)).map((bits) => halfValue(dtype, bits)),
  encode: (data) => new Uint16Array((data as Float32Array).map((value) => halfBits(dtype, value))),
});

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
  float16: half("float16"),
  bfloat16: half("bfloat16"),
  float32: verbatim(Float32Array),
  float64: verbatim(Float64Array),
  complex64: { ...verbatim(Float32Array), width: 8 },
} satisfies Record<string, Codec>;

/** The dtypes that a file may hold. They include uint64, which a tensor cannot have. */
export type FileDType = keyof typeof CODECS;

/** An array in row-major order. The 16-bit floats are widened to a `Float32Array`, and complex pairs interleaved. */
export interface FileArray {
  readonly dtype: FileDType;
  readonly shape: readonly number[];
  readonly data: Elements;
}

export const widthOf = (dtype: FileDType): number => CODECS[dtype].width;

/** Decodes `buffer`. The result may reuse it, so the caller must not. */
export const decodeElements = (dtype: FileDType, buffer: ArrayBuffer): Elements => CODECS[dtype].decode(buffer);

/** The bytes of the elements, which may be a view of `data`. */
export function encodeElements({ dtype, data }: FileArray): Uint8Array {
  const { buffer, byteOffset, byteLength } = CODECS[dtype].encode(data);
  return new Uint8Array(buffer, byteOffset, byteLength);
}
