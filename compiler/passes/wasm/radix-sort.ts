import { productOf } from "../../ir/dim.ts";
import { DTYPES } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { permuted } from "../../ops/primitives/sort.ts";
import { moveAxis } from "../../ops/rules/batching.ts";
import { comparable, SHORT_AXIS } from "../lower/sort.ts";
import type { Pattern } from "../pattern.ts";

/** Integer `keys` as int32 words of the same order, the least significant first. */
function wordsOf(b: Emitter, keys: Value): Value[] {
  const { dtype } = keys.type;
  const unsigned = (x: Value): Value => b.op("xor", [b.convert(x, "int32"), DTYPES.int32.lowest]);
  if (DTYPES[dtype].bits === 64)
    return [unsigned(keys), b.convert(b.op("shift_right_arithmetic", [keys, 32]), "int32")];
  return [dtype === "uint32" ? unsigned(keys) : b.convert(keys, "int32")];
}

export const lowerSortToRadix: Pattern = {
  name: "LowerSortToRadix",
  kinds: ["sort"],
  rewrite(b, { inputs, attributes }) {
    const [keys] = inputs;
    const axis = attributes.axis as number;
    const { shape } = keys.type;
    const [length, others] = [shape[axis], shape.toSpliced(axis, 1)];
    if ((typeof length === "number" && length <= SHORT_AXIS) || sizeOf(keys.type) === 0) return undefined;
    const rows = (x: Value): Value => b.reshape(moveAxis(b, x, axis, others.length), [productOf(others), length]);
    const sortedBy = (word: Value, x: Value): Value =>
      moveAxis(b, b.reshape(b.op("radix_sort", [rows(word), rows(x)]), [...others, length]), others.length, axis);

    const [low, high] = wordsOf(b, comparable(b, keys));
    // A gather from all over a long row misses the cache, which carrying the values along does not.
    if (inputs.length === 1 && !high) return [sortedBy(low, keys)];
    const byLow = sortedBy(low, b.iota(shape, axis));
    const order = high ? sortedBy(permuted(b, high, byLow, axis), byLow) : byLow;
    return inputs.map((x) => permuted(b, x, order, axis));
  },
};
