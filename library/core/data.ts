import { DTYPES, type DType, isInteger } from "../../compiler/ir/dtype.ts";
import { canRepresent, elementsOf, INT64_MAX, type Scalar } from "../../compiler/ir/elements.ts";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { ARRAY_TYPES, type TypedArray } from "../../runtime/arrays.ts";
import { describe } from "./arguments.ts";
import { checkEntries } from "./nested.ts";
import { Tensor } from "./tensor.ts";

// Converts JavaScript values (numbers, nested arrays, typed arrays) to flat typed arrays. `nested.ts` goes the other
// way.

const NATIVE: readonly DType[] = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"];
const DTYPE_OF_ARRAY = new Map<string, DType>([
  ...NATIVE.map((dtype) => [ARRAY_TYPES[dtype].name, dtype] as const),
  ["Uint8ClampedArray", "uint8"],
]);

export const isTypedArray = (value: unknown): value is TypedArray => ArrayBuffer.isView(value) && "length" in value;

/** Returns the dtype that a typed array holds. */
export function dtypeOfArray(array: TypedArray): DType {
  const name = array[Symbol.toStringTag];
  return DTYPE_OF_ARRAY.get(name) ?? fail("unsupported-dtype", `A tensor cannot hold the elements of a ${name}.`);
}

const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || isTypedArray(value);

/** Returns the shape of a nested array, judged by the first entry at each level. */
export function nestedShape(caller: string, nested: unknown): number[] {
  const shape: number[] = [];
  for (let level = nested; isList(level); level = level[0]) checkNesting(caller, shape.push(level.length));
  if (Array.isArray(nested)) checkEntries(caller, shape, "Pass one typed array, with the option shape of np.array.");
  return shape;
}

export function checkNesting(caller: string, depth: number): void {
  if (depth > LIMITS.rank)
    fail("limit-exceeded", `${caller} got arrays nested over ${LIMITS.rank} deep. Does one contain itself?`);
}

/**
 * Flattens a nested array in row-major order, with booleans as 0 and 1. The `dtype` is int64 if any value is a bigint,
 * bool if all are booleans, and otherwise undefined.
 */
export function readNested(caller: string, nested: unknown): { shape: number[]; values: Scalar[]; dtype?: DType } {
  const shape = nestedShape(caller, nested);
  const values: Scalar[] = [];
  let booleans = 0;
  let bigints = 0;
  const visit = (value: unknown, depth: number): void => {
    if (isList(value) ? value.length !== shape[depth] : depth < shape.length && !(value instanceof Tensor)) {
      const expected = depth < shape.length ? `an array of ${shape[depth]}` : "a number";
      fail(
        "shape-mismatch",
        `${caller} got a ragged array: ${describe(value)} stands where its neighbour is ${expected}.`,
      );
    }
    if (isList(value)) {
      for (let i = 0; i < value.length; i++) visit(value[i], depth + 1);
    } else if (typeof value === "number" || typeof value === "boolean") {
      values.push(+value);
      if (typeof value === "boolean") booleans++;
    } else if (typeof value === "bigint") {
      values.push(value);
      bigints++;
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
  if (bigints > 0) return { shape, values, dtype: "int64" };
  const allBooleans = booleans > 0 && booleans === values.length;
  return { shape, values, dtype: allBooleans ? "bool" : undefined };
}

/** Copies `values` into an array of `dtype`. Throws if `dtype` is an integer type that cannot hold one of them. */
export function exactCopy(caller: string, dtype: DType, values: ArrayLike<Scalar>): TypedArray {
  for (let i = 0; isInteger(dtype) && i < values.length; i++) {
    if (canRepresent(dtype, values[i])) continue;
    const { lowest, highest } = DTYPES[dtype];
    const range = dtype === "int64" ? `${-INT64_MAX - 1n} to ${INT64_MAX}` : `${lowest} to ${highest}`;
    fail(
      "number-out-of-range",
      `${caller} got ${values[i]}, which does not fit ${dtype}, which holds the whole numbers from ${range}.`,
    );
  }
  return elementsOf(dtype, values);
}
