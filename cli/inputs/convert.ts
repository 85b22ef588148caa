import { type DType, isDType, isInexact } from "../../compiler/ir/dtype.ts";
import { elementsOf, type Scalar } from "../../compiler/ir/elements.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { ARRAY_TYPES, elementCount, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import type { InputArray, TensorInfo } from "../arrays/array-file.ts";
import type { TensorAnnotation } from "../model/declaration.ts";
import { note, refuse } from "../report.ts";

/** The type that a parameter without an annotation takes from its input. */
export function defaultTypeFor({ dtype, shape }: TensorInfo): TensorAnnotation & { readonly dtype: DType } {
  if (dtype === "float64") return { dtype: "float32", shape };
  if (isDType(dtype)) return { dtype, shape };
  return { dtype: dtype.includes("int") ? "int32" : "float32", shape };
}

/** An entry of `wanted` that is not a number matches any size. */
export const hasShape = ({ shape }: InputArray, wanted: readonly unknown[]): boolean =>
  shape.length === wanted.length && wanted.every((size, i) => typeof size !== "number" || size === shape[i]);

/** What follows "but" in a message about an input of the wrong shape. */
export const describeActual = ({ file, dtype, shape }: InputArray): string =>
  file ? `${file} holds ${dtype}${formatShape(shape)}` : "got a single value";

/** If `input` is a table, returns the reading of it that has the `wanted` shape, if there is one. */
export function fitInput(input: InputArray, wanted: readonly unknown[]): InputArray {
  const matrix = input.readings?.find(({ shape }) => shape.length === 2);
  if (!input.readings || !matrix) return input;
  // Each row may be one item of a batch, such as an image.
  const item = wanted.slice(1) as number[];
  const isBatch = item.every(Number.isInteger) && elementCount(item) === matrix.shape[1];
  const batch = isBatch ? [{ ...matrix, shape: [matrix.shape[0], ...item] }] : [];
  return (
    [...input.readings, ...batch].find((reading) => hasShape(reading, wanted)) ?? (wanted.length === 2 ? matrix : input)
  );
}

/** Converting to some dtypes makes a JavaScript value of each element, so few are converted at a time. */
const BLOCK_LENGTH = 2 ** 14;

/** The elements of `input` from `start` on. For int64 they have all their digits. */
function blockOf({ data, remainders }: InputArray, start: number, dtype: DType): ArrayLike<Scalar> {
  const block = data.subarray(start, start + BLOCK_LENGTH);
  if (dtype !== "int64" || !remainders) return block;
  return Array.from(block as Float64Array, (value, i) =>
    remainders[start + i] ? BigInt(value) + BigInt(remainders[start + i]) : value,
  );
}

/** The elements of `input` as `dtype`. A float may be rounded to a float; no other value may change. */
export function convertInput(name: string, input: InputArray, dtype: DType): TypedArray {
  const { file, data } = input;
  const heldAs = input.untyped && data instanceof Float32Array ? "float32" : input.dtype;
  if (heldAs === dtype) return data as TypedArray;
  const refuseValue = (value: Scalar, i: number): never => {
    const place = input.untyped ? `element ${i}` : `${input.dtype}, element ${i}`;
    const found = file === undefined ? `got ${value}` : `${file} holds ${value} (${place})`;
    return refuse(
      "number-out-of-range",
      `The input ${name} must be ${dtype}, but ${found}, which ${dtype} cannot hold.`,
    );
  };
  if (input.dtype === "complex64")
    refuse("dtype-mismatch", `The input ${name} must be ${dtype}, but ${file} holds complex64.`);
  const mayRound = isInexact(dtype) && input.dtype.includes("float");
  const step = dtype === "complex64" ? 2 : 1;
  const result = new ARRAY_TYPES[dtype](step * data.length);
  for (let start = 0; start < data.length; start += BLOCK_LENGTH) {
    const block = blockOf(input, start, dtype);
    const converted = elementsOf(dtype, block);
    result.set(converted, step * start);
    if (mayRound) continue;
    // A number and a bigint are loosely equal only if they are the same value.
    // biome-ignore lint/suspicious/noDoubleEquals: see above.
    for (let i = 0; i < block.length; i++) if (converted[step * i] != block[i]) refuseValue(block[i], start + i);
  }
  return result;
}

/** Tells the user what was left out of a table, and what was assumed of it. */
export function noteRemarks({ remarks = [] }: InputArray): void {
  for (const remark of remarks) note(`note: ${remark}`);
}

/** `convertInput`, with a note on stderr of whatever the user may not expect. */
export function convertWithNotes(name: string, input: InputArray, dtype: DType): TensorData {
  const data = convertInput(name, input, dtype);
  noteRemarks(input);
  if (input.file && !input.untyped && input.dtype !== dtype) {
    note(`note: converted ${input.file} from ${input.dtype} to ${dtype}.`);
  }
  return { dtype, shape: input.shape, data };
}
