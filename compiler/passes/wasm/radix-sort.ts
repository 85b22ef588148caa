import { productOf } from "../../ir/dim.ts";
import { DTYPES } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { sizeOf, type TensorType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { permuted } from "../../ops/primitives/sort.ts";
import { moveAxis } from "../../ops/rules/batching.ts";
import { MAX_SHORT_SORT, toComparableKeys } from "../lower/sort.ts";
import type { Pattern } from "../pattern.ts";

// LowerSortToRadix: on wasm, a long sort becomes a `radix_sort` of the rows of a matrix, by integer keys of the same
// order. A single operand is carried along with the keys. With several, positions are sorted, and each operand is
// gathered.

/** Whether a sort along `axis` has anything to sort, and lines that may be too long to compare all pairs. */
export function isLongSort(keys: TensorType, axis: number): boolean {
  const length = keys.shape[axis];
  return (typeof length !== "number" || length > MAX_SHORT_SORT) && sizeOf(keys) !== 0;
}

/** `keys` as int32 or int64 of the same order. */
export function integerKeys(b: Emitter, keys: Value): Value {
  const integers = toComparableKeys(b, keys);
  const { dtype } = integers.type;
  if (dtype === "int64") return integers;
  const words = b.convert(integers, "int32");
  return dtype === "uint32" ? b.op("xor", [words, DTYPES.int32.lowest]) : words;
}

/** The lines of `x` along `axis`, as the rows of a matrix. */
export function asRows(b: Emitter, x: Value, axis: number): Value {
  const others = x.type.shape.toSpliced(axis, 1);
  return b.reshape(moveAxis(b, x, axis, others.length), [productOf(others), x.type.shape[axis]]);
}

/** The inverse of `asRows(like, axis)`, for rows of any length. */
export function fromRows(b: Emitter, rows: Value, like: Value, axis: number): Value {
  const others = like.type.shape.toSpliced(axis, 1);
  return moveAxis(b, b.reshape(rows, [...others, rows.type.shape[1]]), others.length, axis);
}

export const lowerSortToRadix: Pattern = {
  name: "LowerSortToRadix",
  kinds: ["sort"],
  rewrite(b, { inputs, attributes }) {
    const [keys] = inputs;
    const axis = attributes.axis as number;
    if (!isLongSort(keys.type, axis)) return undefined;
    const integers = asRows(b, integerKeys(b, keys), axis);
    const sorted = (x: Value): Value => fromRows(b, b.op("radix_sort", [integers, asRows(b, x, axis)]), keys, axis);
    // A gather from all over a long row misses the cache, which carrying the values along does not.
    if (inputs.length === 1) return [sorted(keys)];
    const order = sorted(b.iota(keys.type.shape, axis));
    return inputs.map((x) => permuted(b, x, order, axis));
  },
};
