import { ARRAY_TYPES, copyOf, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import { roundToHalf } from "../../runtime/half.ts";
import { DTYPES, type DType, isFloat, isHalf } from "./dtype.ts";

// Between plain values and the arrays that hold them, for the dtypes where that takes more than a copy.

/** One value. Those of int64 are `bigint`s. */
export type Scalar = number | bigint;

export const INT64_MAX = 2n ** 63n - 1n;

/** The elements of an int64 tensor under their true type. */
export const bigElements = (data: TypedArray): BigInt64Array => data as unknown as BigInt64Array;

/** `value` truncated and saturated. NaN becomes 0. */
function toInt64(value: Scalar): bigint {
  if (typeof value === "bigint") return value;
  return value >= 2 ** 63 ? INT64_MAX : BigInt(Math.trunc(Math.max(value || 0, -(2 ** 63))));
}

/** A number that `dtype` turns into what it would make of `value`. */
function toNumber(dtype: DType, value: Scalar): number {
  if (typeof value === "number") return value;
  if (!isFloat(dtype) && dtype !== "complex64") return Number(BigInt.asIntN(32, value));
  if (dtype === "float64" || BigInt.asIntN(53, value) === value) return Number(value);
  // The bits that a double has no room for leave a trace, so that a second rounding does not take them for a tie.
  return Number(value & 0x7ffn ? (value & ~0x7ffn) | 0x800n : value);
}

/** `values` as `dtype`. Floats are rounded, and whole numbers wrap. For complex64 they are the real parts. */
export function elementsOf(dtype: DType, values: ArrayLike<Scalar>): TypedArray {
  if (dtype === "bool") return Uint8Array.from(values, (value) => +(Number(value) !== 0));
  if (dtype === "int64") return BigInt64Array.from(values, toInt64) as unknown as TypedArray;
  const plain = ArrayBuffer.isView(values) && !(values instanceof BigInt64Array);
  const numbers = plain ? (values as ArrayLike<number>) : Array.from(values, (value) => toNumber(dtype, value));
  if (dtype === "complex64") return joinParts(numbers, new Float32Array(numbers.length));
  return rounded(dtype, copyOf(dtype, numbers));
}

/** `data`, which holds float32 values, as values of `dtype` if that is a 16-bit float. */
export const rounded = (dtype: DType, data: TypedArray): TypedArray =>
  isHalf(dtype) ? data.map((value) => roundToHalf(dtype, value)) : data;

/** Whether the integer or bool `dtype` holds `value`. As a number, the greatest int64 is 2⁶³. */
export function holds(dtype: DType, value: Scalar): boolean {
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
