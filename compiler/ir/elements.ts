import { ARRAY_TYPES, copyOf, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import { roundToHalf } from "../../runtime/half.ts";
import { DTYPES, type DType, isFloat, isHalf } from "./dtype.ts";

// Conversions between JavaScript values and the typed arrays that store each dtype.

/** One element of a tensor: a `bigint` for int64, and otherwise a number. */
export type Scalar = number | bigint;

export const INT64_MAX = 2n ** 63n - 1n;

/** Casts the data of an int64 tensor to the array type that it has at run time. */
export const asBigInt64 = (data: TypedArray): BigInt64Array => data as unknown as BigInt64Array;

/** `value` truncated and saturated. NaN becomes 0. */
function toInt64(value: Scalar): bigint {
  if (typeof value === "bigint") return value;
  return value >= 2 ** 63 ? INT64_MAX : BigInt(Math.trunc(Math.max(value || 0, -(2 ** 63))));
}

/** Converts a `bigint` to a number that gives the same element as the `bigint` itself would when stored as `dtype`. */
function toNumber(dtype: DType, value: Scalar): number {
  if (typeof value === "number") return value;
  if (!isFloat(dtype) && dtype !== "complex64") return Number(BigInt.asIntN(32, value));
  if (dtype === "float64" || BigInt.asIntN(53, value) === value) return Number(value);
  // Fold the 11 low bits, which a double may drop, into one sticky bit. Otherwise the second rounding, to `dtype`,
  // could see a tie where there is none.
  return Number(value & 0x7ffn ? (value & ~0x7ffn) | 0x800n : value);
}

/** `values` as `dtype`. Floats are rounded, and whole numbers wrap. For complex64 they are the real parts. */
export function elementsOf(dtype: DType, values: ArrayLike<Scalar>): TypedArray {
  if (dtype === "bool") return Uint8Array.from(values, (value) => +(Number(value) !== 0));
  if (dtype === "int64") return BigInt64Array.from(values, toInt64) as unknown as TypedArray;
  const plain = ArrayBuffer.isView(values) && !(values instanceof BigInt64Array);
  const numbers = plain ? (values as ArrayLike<number>) : Array.from(values, (value) => toNumber(dtype, value));
  if (dtype === "complex64") return joinParts(numbers, new Float32Array(numbers.length));
  return roundIfHalf(dtype, copyOf(dtype, numbers));
}

/** Rounds `data` to the precision of `dtype` if that is a 16-bit float, which is stored as float32. */
export const roundIfHalf = (dtype: DType, data: TypedArray): TypedArray =>
  isHalf(dtype) ? data.map((value) => roundToHalf(dtype, value)) : data;

/** Whether an integer or bool `dtype` can represent `value`. The number 2⁶³ stands for the greatest int64. */
export function canRepresent(dtype: DType, value: Scalar): boolean {
  const { lowest, highest } = DTYPES[dtype];
  if (typeof value === "number") return Number.isInteger(value) && value >= lowest && value <= highest;
  return value >= lowest && value <= (dtype === "int64" ? INT64_MAX : highest);
}

/** The real (0) or the imaginary (1) parts of a complex tensor. */
export function partOf({ shape, data }: TensorData, part: number): TensorData {
  const result = new Float32Array(data.length / 2);
  for (let i = 0; i < result.length; i++) result[i] = data[2 * i + part];
  return { dtype: "float32", shape, data: result };
}

export function joinParts(real: ArrayLike<number>, imaginary: ArrayLike<number>): TypedArray {
  const result = new ARRAY_TYPES.complex64(2 * real.length);
  for (let i = 0; i < real.length; i++) {
    result[2 * i] = real[i];
    result[2 * i + 1] = imaginary[i];
  }
  return result;
}
