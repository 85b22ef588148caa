import type { Dim } from "../../ir/dim.ts";
import { isFloat } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { sizeOf, type TensorType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { permuted } from "../../ops/primitives/sort.ts";
import { moveAxis } from "../../ops/rules/batching.ts";
import { newRegion } from "../helpers.ts";
import type { Pattern } from "../pattern.ts";

// LowerSort: a sort computes the permutation that orders its keys, and then gathers each operand by it. A short axis is
// ranked by comparing all pairs, and a long one goes through a bitonic network. Ties are broken by position, which
// makes both stable.
//
// In this file the sorted axis is moved to the front, so that neighbouring lines share vectors.

// Up to this length, comparing all pairs in two kernels is quicker than the passes of any other method.
export const MAX_SHORT_SORT = 64;

/**
 * Maps float keys to integers of the same order, with NaN last. The order then does not depend on how a device treats
 * NaN and subnormals.
 */
export function toComparableKeys(b: Emitter, keys: Value): Value {
  if (!isFloat(keys.type.dtype)) return keys;
  const wide = keys.type.dtype === "float64";
  const dtype = wide ? "int64" : "int32";
  const bits = b.op("bitcast", [wide ? keys : b.convert(keys, "float32")], { dtype });
  const highest = b.op("shift_right_logical", [b.scalar(-1, dtype), 1]);
  const magnitude = b.op("and", [bits, highest]);
  return b.select(b.op("is_nan", [keys]), highest, b.select(b.op("lt", [bits, 0]), b.neg(magnitude), magnitude));
}

/** Keys, and the original position of each. */
type Entries = readonly [keys: Value, origins: Value];

const precedes = (b: Emitter, [keys, origins]: Entries, [otherKeys, otherOrigins]: Entries): Value =>
  b.select(b.eq(keys, otherKeys), b.op("lt", [origins, otherOrigins]), b.op("lt", [keys, otherKeys]));

/** The rank of a key is the number that precede it. The order is the inverse of the ranks. */
function orderByCounting(b: Emitter, keys: Value): Value {
  const { shape } = keys.type;
  const pairs = [shape[0], ...shape];
  const summed = b.iota(pairs, 0);
  const kept = b.iota(pairs, 1);
  const alongSummed = (x: Value): Value => b.reshape(x, shape.toSpliced(1, 0, 1));
  const ranks = b.sum(b.convert(precedes(b, [alongSummed(keys), summed], [keys, kept]), "int32"), [0]);
  return b.sum(b.select(b.eq(alongSummed(ranks), kept), summed, 0), [0]);
}

/**
 * One pass of a bitonic network: positions `i` and `i ^ mask` put their entries in order. The smaller always goes to the
 * front, so a length that is no power of two acts as if it were padded with the largest key.
 */
function exchange(b: Emitter, entries: Entries, mask: Value): Value[] {
  const [length, ...rest] = entries[0].type.shape;
  const own = b.iota([length], 0);
  const partner = b.op("xor", [own, mask]);
  const perLine = (flags: Value): Value => b.reshape(flags, [length, ...rest.map(() => 1)]);
  const [keys, origins] = entries.map((x) => b.op("gather", [x, partner], { axes: [0] }));
  const misplaced = b.eq(precedes(b, [keys, origins], entries), perLine(b.op("lt", [own, partner])));
  const swaps = b.op("and", [misplaced, perLine(b.op("lt", [partner, b.op("dim", [], { size: length })]))]);
  return [b.select(swaps, keys, entries[0]), b.select(swaps, origins, entries[1])];
}

/** Sorted runs are merged in pairs: one pass that mirrors the second of them, then passes at halving distances. */
function masksFor(length: number): Int32Array {
  const masks: number[] = [];
  for (let run = 1; run < length; run *= 2) {
    masks.push(2 * run - 1);
    for (let distance = run >> 1; distance > 0; distance >>= 1) masks.push(distance);
  }
  return Int32Array.from(masks);
}

/** For a static length the network is a counted loop, which a GPU runs without reading a condition back. */
function orderByStaticNetwork(outer: Emitter, entries: Entries, length: number): Value {
  const data = masksFor(length);
  const masks = outer.op("const", [], { dtype: "int32", shape: [data.length], data });
  const types: TensorType[] = [...entries.map(({ type }) => type), { dtype: "int32", shape: [] }];
  const pass = newRegion(outer, "sort_pass", [types], (b, [keys, origins, mask]) => exchange(b, [keys, origins], mask));
  const scan = { constants: 0, carries: 2, length: data.length, reverse: false };
  return outer.emit("scan", [...entries, masks], scan, [pass])[1];
}

/** For a symbolic length it is a `while`, which computes the masks of `masksFor` as it goes. */
function orderBySymbolicNetwork(outer: Emitter, entries: Entries, length: Dim): Value {
  const one = outer.scalar(1, "int32");
  const state = [...entries, one, one];
  const types = state.map(({ type }) => type);
  const unsorted = newRegion(outer, "sort_condition", [types], (b, [, , run]) => [
    b.op("lt", [run, b.op("dim", [], { size: length })]),
  ]);
  const pass = newRegion(outer, "sort_pass", [types], (b, [keys, origins, run, mask]) => {
    const distance = b.op("shift_right_logical", [b.op("min", [mask, run]), 1]);
    const merged = b.eq(distance, 0);
    const next = [b.select(merged, b.mul(run, 2), run), b.select(merged, b.sub(b.mul(run, 4), 1), distance)];
    return [...exchange(b, [keys, origins], mask), ...next];
  });
  return outer.emit("while", state, { constants: 0 }, [unsorted, pass])[1];
}

function orderOf(b: Emitter, keys: Value): Value {
  const { shape } = keys.type;
  const [length] = shape;
  if (typeof length !== "number") return orderBySymbolicNetwork(b, [keys, b.iota(shape, 0)], length);
  return length <= MAX_SHORT_SORT
    ? orderByCounting(b, keys)
    : orderByStaticNetwork(b, [keys, b.iota(shape, 0)], length);
}

/** A sort as comparisons and gathers, which any target can run. */
export const lowerSort: Pattern = {
  name: "LowerSort",
  kinds: ["sort"],
  rewrite(b, { inputs, attributes }) {
    const [keys] = inputs;
    const axis = attributes.axis as number;
    if (keys.type.shape[axis] === 1 || sizeOf(keys.type) === 0) return inputs;
    const order = moveAxis(b, orderOf(b, moveAxis(b, toComparableKeys(b, keys), axis, 0)), 0, axis);
    return inputs.map((x) => permuted(b, x, order, axis));
  },
};
