import { DTYPES, type DType, isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { ARRAY_TYPES, copyOf, elementCount, type TypedArray } from "../../runtime/arrays.ts";
import { describe } from "./arguments.ts";
import { Tensor } from "./tensor.ts";

// Between JavaScript values and flat typed arrays.

export type NestedArray<T> = T | readonly NestedArray<T>[];

/** The most bytes that one tensor may take. */
const MAX_TENSOR_BYTES = 2 ** 31 - 1;
const MAX_NESTING = 32;

const DTYPE_OF_ARRAY = new Map<string, DType>([
  ...(Object.keys(ARRAY_TYPES) as DType[]).filter((d) => d !== "bool").map((d) => [ARRAY_TYPES[d].name, d] as const),
  ["Uint8ClampedArray", "uint8"],
]);

export const isTypedArray = (value: unknown): value is TypedArray => ArrayBuffer.isView(value) && "length" in value;

/** The dtype that a typed array holds, which may be one that nothing computes in. */
export function dtypeOfArray(array: TypedArray): DType {
  const name = array[Symbol.toStringTag];
  return DTYPE_OF_ARRAY.get(name) ?? fail("unsupported-dtype", `A tensor cannot hold the elements of a ${name}.`);
}

export function checkTensorSize(dtype: DType, shape: readonly number[]): void {
  const bytes = elementCount(shape) * ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;
  if (bytes <= MAX_TENSOR_BYTES) return;
  fail("limit-exceeded", `A tensor of ${dtype} ${formatShape(shape)} would take ${bytes} bytes. The limit is 2 GiB.`);
}

/** The values of a nested array in row-major order, with booleans as 0 and 1. */
export function readNested(caller: string, nested: unknown): { shape: number[]; values: number[]; boolean: boolean } {
  const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || isTypedArray(value);
  const shape: number[] = [];
  for (let level = nested; isList(level); level = level[0]) {
    if (shape.push(level.length) > MAX_NESTING)
      fail("limit-exceeded", `${caller} got arrays nested over ${MAX_NESTING} deep.`);
  }
  const values: number[] = [];
  let booleans = 0;
  const visit = (value: unknown, depth: number): void => {
    if (isList(value) ? value.length !== shape[depth] : depth < shape.length && !(value instanceof Tensor)) {
      const wanted = depth < shape.length ? `an array of ${shape[depth]}` : "a number";
      fail(
        "shape-mismatch",
        `${caller} got a ragged array: ${describe(value)} stands where its neighbour is ${wanted}.`,
      );
    }
    if (isList(value)) {
      for (let i = 0; i < value.length; i++) visit(value[i], depth + 1);
    } else if (typeof value === "number" || typeof value === "boolean") {
      values.push(+value);
      if (typeof value === "boolean") booleans++;
    } else if (value instanceof Tensor) {
      fail("invalid-argument", `${caller} got a tensor inside a JavaScript array. Join tensors with np.stack first.`);
    } else {
      fail(
        "invalid-argument",
        `${caller} needs a tensor, a number, a boolean or an array, but got ${describe(value)}.`,
      );
    }
  };
  visit(nested, 0);
  return { shape, values, boolean: booleans > 0 && booleans === values.length };
}

/** A copy of `values` as `dtype`. Throws where an integer dtype would change one. */
export function exactCopy(caller: string, dtype: DType, values: ArrayLike<number>): TypedArray {
  if (dtype === "bool") return Uint8Array.from(values, (value) => +(value !== 0));
  const copy = copyOf(dtype, values);
  for (let i = 0; !isFloat(dtype) && i < copy.length; i++) {
    if (copy[i] === values[i]) continue;
    const { lowest, highest } = DTYPES[dtype];
    const holds = `which holds the whole numbers from ${lowest} to ${highest}`;
    fail("number-out-of-range", `${caller} got ${values[i]}, which does not fit ${dtype}, ${holds}.`);
  }
  return copy;
}

export function toNested(data: TypedArray, shape: readonly number[], dtype: DType): NestedArray<number | boolean> {
  let next = 0;
  const build = (axis: number): NestedArray<number | boolean> => {
    if (axis < shape.length) return Array.from({ length: shape[axis] }, () => build(axis + 1));
    return dtype === "bool" ? data[next++] !== 0 : data[next++];
  };
  return build(0);
}
