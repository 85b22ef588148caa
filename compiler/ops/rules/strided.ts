import { ARRAY_TYPES, elementCount, storedLength, type TensorData, type TypedArray } from "../../../runtime/arrays.ts";
import type { StaticType } from "../primitive.ts";

// Helpers of the reference evaluator, which addresses data by strides.

export const allocate = ({ dtype, shape }: StaticType): TypedArray =>
  new ARRAY_TYPES[dtype](storedLength(dtype, shape));

export function stridesOf(shape: readonly number[]): number[] {
  const strides = shape.map(() => 1);
  for (let axis = shape.length - 2; axis >= 0; axis--) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

/** The strides that read an array of shape `from` as if it had been broadcast to `to`. */
function broadcastStrides(from: readonly number[], to: readonly number[]): number[] {
  const own = stridesOf(from).map((stride, axis) => (from[axis] === 1 ? 0 : stride));
  return [...new Array<number>(to.length - from.length).fill(0), ...own];
}

/** `start` plus the dot product of `strides` with each index of `shape`, in row-major order. */
export function offsetsOf(shape: readonly number[], strides: readonly number[], start = 0): Int32Array {
  const offsets = new Int32Array(elementCount(shape));
  if (offsets.length === 0) return offsets;
  offsets[0] = start;
  let filled = 1;
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    const end = filled * shape[axis];
    for (let i = filled; i < end; i++) offsets[i] = offsets[i - filled] + strides[axis];
    filled = end;
  }
  return offsets;
}

/** The elements of `x` at `offsets`. */
export function take(x: TensorData, offsets: Int32Array): TypedArray {
  const result = new ARRAY_TYPES[x.dtype](offsets.length);
  for (let i = 0; i < offsets.length; i++) result[i] = x.data[offsets[i]];
  return result;
}

/** Writes `values` into `target` at `offsets`. */
export function place(target: TypedArray, offsets: Int32Array, values: TypedArray): TypedArray {
  for (let i = 0; i < offsets.length; i++) target[offsets[i]] = values[i];
  return target;
}

export function broadcastData(x: TensorData, shape: readonly number[]): TypedArray {
  if (x.data.length === elementCount(shape)) return x.data;
  if (x.data.length === 1) return allocate({ dtype: x.dtype, shape }).fill(x.data[0]);
  return take(x, offsetsOf(shape, broadcastStrides(x.shape, shape)));
}

export const dot = (a: readonly number[], b: readonly number[]): number => a.reduce((sum, x, i) => sum + x * b[i], 0);
