import { type DType, isDType, isInexact } from "../../compiler/ir/dtype.ts";
import { elementsOf } from "../../compiler/ir/elements.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { elementCount, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import type { Input, Listed } from "../arrays/array-file.ts";
import type { WrittenType } from "../model/declaration.ts";
import { note, refuse } from "../report.ts";

/** The type that an array gives to a parameter which has none. */
export function typeGivenBy({ dtype, shape }: Listed): WrittenType & { readonly dtype: DType } {
  if (dtype === "float64") return { dtype: "float32", shape };
  return { dtype: isDType(dtype) ? dtype : dtype.includes("int") ? "int32" : "float32", shape };
}

/** Whatever in `wanted` is not a number is any size. */
export const hasShape = ({ shape }: Input, wanted: readonly unknown[]): boolean =>
  shape.length === wanted.length && wanted.every((size, i) => typeof size !== "number" || size === shape[i]);

/** What follows "but" in a message about an input of the wrong shape. */
export const whatCame = ({ file, dtype, shape }: Input): string =>
  file ? `${file} holds ${dtype}${formatShape(shape)}` : "got a single value";

/** `input`, in the shape that is `wanted` if it is a table that can be read so. */
export function fitInput(input: Input, wanted: readonly unknown[]): Input {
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

/** The elements of `input` as `dtype`. A float may be rounded to a float; no other value may change. */
export function convertInput(name: string, input: Input, dtype: DType): TypedArray {
  const { file, exact } = input;
  const data = (dtype === "int64" && exact) || input.data;
  if (input.dtype === dtype) return input.data as TypedArray;
  const refuseValue = (i: number): never => {
    const place = input.untyped ? `element ${i}` : `${input.dtype}, element ${i}`;
    const found = file === undefined ? `got ${data[i]}` : `${file} holds ${data[i]} (${place})`;
    return refuse(
      "number-out-of-range",
      `The input ${name} must be ${dtype}, but ${found}, which ${dtype} cannot hold.`,
    );
  };
  if (input.dtype === "complex64")
    refuse("dtype-mismatch", `The input ${name} must be ${dtype}, but ${file} holds complex64.`);
  const converted = elementsOf(dtype, data);
  if (isInexact(dtype) && input.dtype.includes("float")) return converted;
  const step = dtype === "complex64" ? 2 : 1;
  // A number and a bigint are loosely equal only if they are the same value.
  // biome-ignore lint/suspicious/noDoubleEquals: see above.
  for (let i = 0; i < data.length; i++) if (converted[step * i] != data[i]) refuseValue(i);
  return converted;
}

/** `convertInput`, with a note on stderr of whatever the user may not expect. */
export function convertAloud(name: string, input: Input, dtype: DType): TensorData {
  const data = convertInput(name, input, dtype);
  if (input.remark) note(`note: ${input.remark}`);
  if (input.file && !input.untyped && input.dtype !== dtype) {
    note(`note: converted ${input.file} from ${input.dtype} to ${dtype}.`);
  }
  return { dtype, shape: input.shape, data };
}
