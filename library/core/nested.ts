import type { DType } from "../../compiler/ir/dtype.ts";
import type { Scalar } from "../../compiler/ir/elements.ts";
import { checkLimit, LIMITS } from "../../compiler/ir/limits.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { formatNumber } from "../../runtime/format.ts";

// Converts flat typed arrays to JavaScript arrays, for `toArray` and `toJSON`.

export type NestedArray<T> = T | readonly NestedArray<T>[];

/** Throws if nested arrays of `shape` would hold too many entries. The inner arrays count as entries too. */
export function checkEntries(caller: string, shape: readonly number[], advice: string): void {
  let entries = 0;
  let level = 1;
  for (const size of shape) {
    level *= size;
    entries += level;
  }
  const claim = () => `In ${caller}, nested arrays of the shape [${shape.join(", ")}] come to ${entries} entries`;
  checkLimit(entries, LIMITS.arrayEntries, claim, advice);
}

/** Returns `data` as nested arrays. A complex element becomes `[real, imaginary]`. */
export function toNested(data: TypedArray, shape: readonly number[], dtype: DType): NestedArray<Scalar | boolean> {
  checkEntries("toArray", shape, "Use data(), which gives a typed array.");
  let next = 0;
  const build = (axis: number): NestedArray<Scalar | boolean> => {
    if (axis < shape.length) return Array.from({ length: shape[axis] }, () => build(axis + 1));
    if (dtype === "complex64") return [data[next++], data[next++]];
    return dtype === "bool" ? data[next++] !== 0 : data[next++];
  };
  return build(0);
}

/** Returns `data` as JSON values. JSON has no NaN, infinities, -0 or integers beyond 2⁵³, so those become strings. */
export function toJsonValues(data: TypedArray, dtype: DType): (number | boolean | string)[] {
  checkEntries("toJSON", [data.length], "Use data(), or write an array file with tracefuse/io.");
  return Array.from(data as ArrayLike<Scalar>, (value) => {
    if (dtype === "bool") return value !== 0;
    if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    return Number.isFinite(value) && !Object.is(value, -0) ? value : formatNumber(value);
  });
}
