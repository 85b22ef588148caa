import { type DType, isDType, isInexact } from "../../compiler/ir/dtype.ts";
import { elementsOf } from "../../compiler/ir/elements.ts";
import type { FileArray } from "../../formats/elements.ts";
import { parseNpy } from "../../formats/npy.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { readBytes } from "../files.ts";
import type { Leaf } from "../model/declaration.ts";
import { refuse } from "../report.ts";

/** The value of one `--input`. */
export interface Input extends FileArray {
  /** The file that it came from, unless it was a number on the command line. */
  readonly file?: string;
  /** All the digits of a whole number on the command line, which `data` may have rounded. */
  readonly whole?: bigint;
}

const NUMBER = /^(?:[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|Infinity)|NaN)$/;

export function readInput(text: string): Input {
  const whole = /^[+-]?\d+$/.test(text) ? BigInt(text) : undefined;
  if (NUMBER.test(text)) return { dtype: "float64", shape: [], data: Float64Array.of(Number(text)), whole };
  if (text === "true" || text === "false") return { dtype: "bool", shape: [], data: Uint8Array.of(+(text === "true")) };
  if (/^[+-]?\d*,\d+$/.test(text)) refuse("usage", `Write the number ${text} with a decimal point and no commas.`);
  return { ...parseNpy(readBytes(text), text), file: text };
}

/** The type that an input gives to a parameter which has none. */
export function leafOf({ dtype, shape, file }: Input): Leaf {
  if (dtype === "float64") return file === undefined ? "number" : { dtype: "float32", shape };
  return { dtype: isDType(dtype) ? dtype : dtype.includes("int") ? "int32" : "float32", shape };
}

/** The elements of `input` as `dtype`. A float may be rounded to a float; no other value may change. */
export function convertInput(name: string, input: Input, dtype: DType): TypedArray {
  const { file, whole } = input;
  const data = dtype === "int64" && whole !== undefined ? [whole] : input.data;
  if (input.dtype === dtype) return input.data as TypedArray;
  const refuseValue = (i: number): never => {
    const found = file === undefined ? `got ${data[i]}` : `${file} holds ${data[i]} (${input.dtype}, element ${i})`;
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
