import { type Dim, subDims } from "../../ir/dim.ts";
import { type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { inline } from "../../ops/walk.ts";
import { newRegion } from "../helpers.ts";
import type { Pattern } from "../pattern.ts";

// SearchEvenEntries: a `searchsorted` among evenly spaced entries, such as the edges of a histogram, needs no
// bisection.
//
//   searchsorted(entries, x)   ->   if (guess(entries[i]) == i for all i) guess(x) + (x > entries[guess(x)])
//                                   else searchsorted(entries, x)
//
// `guess` rounds `(x - first) * slope`, so it never decreases as `x` grows. If it is right for every entry, it is
// therefore one of the two neighbours of any `x`, and the result is exactly that of a bisection.

// A bisection of fewer entries takes no longer, and fewer queries do not repay the check.
const MIN_ENTRIES = 8;
const MIN_QUERIES = 1024;

const BITS_OF_2_TO_23 = 0x4b000000;

const isBelow = (size: Dim, least: number): boolean => typeof size === "number" && size < least;

const entriesAt = (b: Emitter, entries: Value, positions: Value): Value =>
  b.op("gather", [entries, positions], { axes: [0] });

/** Fits a line through the first and the last entry. `guess` returns the position on it that is nearest to a value. */
function lineThrough(b: Emitter, entries: Value, length: Dim): { slope: Value; guess(x: Value): Value } {
  const toFloat = (x: Value): Value => b.convert(x, entries.type.dtype === "float64" ? "float64" : "float32");
  const last = b.size(subDims(length, 1));
  const [low, high] = [b.size(0), last].map((position) => toFloat(entriesAt(b, entries, position)));
  const top = toFloat(last);
  const slope = b.div(top, b.sub(high, low));
  const guess = (x: Value): Value => {
    const place = b.mul(b.sub(toFloat(x), low), slope);
    // NaN, which is sorted last, fails this comparison.
    const capped = b.convert(b.select(b.op("lt", [place, top]), place, top), "float32");
    // From 2²³ on, floats are whole numbers and their bits count up. This takes fewer instructions than a conversion.
    const bits = b.op("bitcast", [b.add(capped, 2 ** 23)], { dtype: "int32" });
    return b.sub(b.op("max", [bits, BITS_OF_2_TO_23]), BITS_OF_2_TO_23);
  };
  return { slope, guess };
}

export const isSearch = ({ kind, attributes }: Pick<Operation, "kind" | "attributes">): boolean =>
  kind === "composite" && attributes.name === "searchsorted";

export const searchEvenEntries: Pattern = {
  name: "SearchEvenEntries",
  kinds: ["composite"],
  rewrite(outer, { kind, inputs, attributes, regions: [bisection] }) {
    if (!isSearch({ kind, attributes })) return undefined;
    const [given, { type: queries }] = inputs;
    const [length] = given.type.shape;
    const count = sizeOf(queries);
    const isWorthwhile =
      !isBelow(length, MIN_ENTRIES) && !isBelow(count, MIN_QUERIES) && !isBelow(subDims(count, length), 0);
    if (!isWorthwhile || queries.dtype === "bool" || queries.dtype === "complex64") return undefined;

    // A symbolic length may be 0, and a gather needs an entry to read.
    const padded = outer.pad(given, { low: [0], high: [typeof length === "number" ? 0 : 1], interior: [0] });
    const { slope, guess } = lineThrough(outer, padded, length);
    const isRight = outer.op("reduce_and", [outer.eq(guess(given), outer.iota([length], 0))], { axes: [0] });
    const isEven = outer.op("and", [isRight, outer.op("gt", [slope, 0])]);

    const operands = [padded, ...inputs];
    const types = [typesOf(operands)];
    const uneven = newRegion(outer, "uneven", types, (b, [, ...own]) => inline(b, bisection, own));
    const even = newRegion(outer, "even", types, (b, [entries, , x]) => {
      const nearest = lineThrough(b, entries, length).guess(x);
      let isBefore = b.op(attributes.side === "left" ? "le" : "lt", [x, entriesAt(b, entries, nearest)]);
      if (attributes.closed)
        isBefore = b.op("or", [isBefore, b.eq(x, entriesAt(b, entries, b.size(subDims(length, 1))))]);
      return [b.select(isBefore, nearest, b.add(nearest, 1))];
    });
    return outer.emit("cond", [outer.convert(isEven, "int32"), ...operands], {}, [uneven, even]);
  },
};
