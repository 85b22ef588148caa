import type { DType } from "../../compiler/ir/dtype.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { formatElement, formatValues } from "../../runtime/format.ts";

export interface Result extends TensorData {
  readonly name: string;
}

/** The name and type of a result, and below them its values, a row to a line. Long axes are summarised. */
export function formatReadably(result: Result): string {
  const { name, dtype, shape } = result;
  const breakLine = (_: string, closed: string, elided = ""): string => {
    const newLine = `\n${" ".repeat(shape.length - closed.length)}`;
    return `${closed},${newLine}${elided && `...,${newLine}`}`;
  };
  return `${name}: ${dtype}${formatShape(shape)}\n${formatValues(result).replace(/(\]+), (\.\.\., )?/g, breakLine)}`;
}

/** One element as JSON. NaN, the infinities, -0 and an int64 that a double would round are written as strings. */
export function formatJsonValue(value: number, dtype: DType): string {
  const text = formatElement(value, dtype);
  const isExact =
    dtype === "int64" ? Number.isSafeInteger(Number(value)) : Number.isFinite(value) && !Object.is(value, -0);
  return isExact ? text : `"${text}"`;
}

/** `{ "<name>": { "dtype", "shape", "data" } }`. */
export function formatJson(results: readonly Result[]): string {
  const entries = results.map(({ name, dtype, shape, data }) => {
    const values = Array.from(data, (value) => formatJsonValue(value, dtype));
    return `${JSON.stringify(name)}:{"dtype":"${dtype}","shape":[${shape}],"data":[${values}]}`;
  });
  return `{${entries}}`;
}
