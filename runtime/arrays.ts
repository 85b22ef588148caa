/** The typed array that holds each dtype. float64 carries JavaScript numbers into a trace; no op computes in it. */
export const ARRAY_TYPES = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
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

export const bytesPerElement = (dtype: DType): number => ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;

export function elementCount(shape: readonly number[]): number {
  let count = 1;
  for (const size of shape) count *= size;
  return count;
}

/** A window of `length` elements onto `buffer`, from the byte `address` on. */
export const viewOf = (dtype: DType, buffer: ArrayBufferLike, address: number, length: number): TypedArray =>
  new ARRAY_TYPES[dtype](buffer as ArrayBuffer, address, length);

/** A copy of `data` as `dtype`. Unlike `slice`, the constructor does not zero the new array first. */
export const copyOf = (dtype: DType, data: ArrayLike<number>): TypedArray => new ARRAY_TYPES[dtype](data);

/** Whether the integer dtype holds `value` exactly. */
export const fitsInteger = (dtype: DType, value: number): boolean => ARRAY_TYPES[dtype].of(value)[0] === value;
