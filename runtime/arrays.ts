import { TracefuseError } from "./errors.ts";

/**
 * The typed array that holds each dtype. 16-bit floats are stored as float32, and complex64 as (real, imaginary) pairs.
 */
export const ARRAY_TYPES = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  // Typed as an array of numbers, so that code which only copies elements needs no case for bigint.
  int64: BigInt64Array as unknown as Int32ArrayConstructor,
  float16: Float32Array,
  bfloat16: Float32Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
} as const;

/** The type of a tensor's elements. */
export type DType = keyof typeof ARRAY_TYPES;

export type TypedArray =
  Int8Array | Uint8Array | Int16Array | Uint16Array | Int32Array | Uint32Array | Float32Array | Float64Array;

/** A tensor as plain data, in row-major order. */
export interface TensorData {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly data: TypedArray;
}

/** The size of one entry of the dtype's typed array. For complex64, that is half an element. */
export const bytesPerElement = (dtype: DType): number => ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;

export function elementCount(shape: readonly number[]): number {
  let count = 1;
  for (const size of shape) count *= size;
  return count;
}

/** The length of the typed array that holds a tensor. */
export const storedLength = (dtype: DType, shape: readonly number[]): number =>
  elementCount(shape) * (dtype === "complex64" ? 2 : 1);

/** How many 32-bit words an element takes where narrow elements are widened, as in the log and on a GPU. */
export const wordsPerElement = (dtype: DType): number => (dtype.endsWith("64") ? 2 : 1);

/** A view of `length` elements of `buffer`, starting at the byte offset `address`. */
export const viewOf = (dtype: DType, buffer: ArrayBufferLike, address: number, length: number): TypedArray =>
  new ARRAY_TYPES[dtype](buffer as ArrayBuffer, address, length);

/** A copy of `data` as `dtype`. Unlike `slice`, the constructor does not zero the new array first. */
export function copyOf(dtype: DType, data: ArrayLike<number>): TypedArray {
  try {
    return new ARRAY_TYPES[dtype](data);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new TracefuseError(
      "out-of-memory",
      `The host has no memory for ${data.length} more values. Use smaller batches.`,
    );
  }
}
