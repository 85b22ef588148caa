import type { Value } from "../ir/graph.ts";
import type { Emitter } from "./emitter.ts";

/** Every prefix of `sequences` under `combine`, along their first axis of a fixed length: O(n) work in O(log n) ops. */
export function prefixTree(
  b: Emitter,
  sequences: readonly Value[],
  combine: (earlier: Value[], later: Value[]) => Value[],
): readonly Value[] {
  const length = sequences[0].type.shape[0] as number;
  if (length < 2) return sequences;
  const along = (x: Value, first: number, others: number): number[] => x.type.shape.map((_, i) => (i ? others : first));
  const alternate = (first: number, count: number): Value[] =>
    sequences.map((x) => b.slice(x, along(x, first, 0), x.type.shape.with(0, count), along(x, 2, 1)));
  /** `x` at every other position, from `first` on. */
  const spaced = (x: Value, first: number): Value => {
    const spare = length - first - (2 * (x.type.shape[0] as number) - 1);
    return b.pad(x, { low: along(x, first, 0), high: along(x, spare, 0), interior: along(x, 1, 0) });
  };

  // The prefixes of pairs end at the odd positions. Each even one takes a further step from the one before it.
  const [odds, evens] = [Math.floor(length / 2), Math.floor((length - 1) / 2)];
  const atOdd = prefixTree(b, combine(alternate(0, odds), alternate(1, odds)), combine);
  const before = atOdd.map((x) => b.narrow(x, 0, 0, evens));
  const atEven = evens > 0 ? combine(before, alternate(2, evens)) : undefined;
  return sequences.map((x, i) => {
    const position = b.iota(along(x, length, 1), 0);
    const even = atEven ? b.select(b.eq(position, 0), x, spaced(atEven[i], 2)) : x;
    return b.select(b.eq(b.op("and", [position, 1]), 0), even, spaced(atOdd[i], 1));
  });
}
