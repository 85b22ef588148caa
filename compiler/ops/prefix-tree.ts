import type { Attributes } from "../ir/attributes.ts";
import type { OpKind } from "../ir/kinds.ts";
import type { TensorType } from "../ir/types.ts";

/**
 * Every prefix of `sequences` under `combine`, along an axis of fixed length: O(n) work in O(log n) ops. It serves values
 * of a graph and tensors alike. `op` makes a primitive, in which a number is a scalar of the other operand's dtype.
 */
export function prefixTree<T extends { readonly type: TensorType }>(
  op: (kind: OpKind, inputs: (T | number)[], attributes?: Attributes) => T,
  sequences: readonly T[],
  axis: number,
  combine: (earlier: T[], later: T[]) => T[],
): readonly T[] {
  const length = sequences[0].type.shape[axis] as number;
  if (length < 2) return sequences;
  const along = (x: T, own: number, others: number): number[] =>
    x.type.shape.map((_, i) => (i === axis ? own : others));
  const take = (xs: readonly T[], first: number, count: number, step: number): T[] =>
    xs.map((x) =>
      op("slice", [x], { start: along(x, first, 0), shape: x.type.shape.with(axis, count), step: along(x, step, 1) }),
    );
  /** `x` at every other position, from `first` on. */
  const spaced = (x: T, first: number): T => {
    const spare = length - first - (2 * (x.type.shape[axis] as number) - 1);
    return op("pad", [x, 0], { low: along(x, first, 0), high: along(x, spare, 0), interior: along(x, 1, 0) });
  };

  // The prefixes of pairs end at the odd positions. Each even one takes a further step from the one before it.
  const odds = Math.floor(length / 2);
  const evens = Math.floor((length - 1) / 2);
  const atOdd = prefixTree(op, combine(take(sequences, 0, odds, 2), take(sequences, 1, odds, 2)), axis, combine);
  const atEven = evens > 0 ? combine(take(atOdd, 0, evens, 1), take(sequences, 2, evens, 2)) : undefined;
  return sequences.map((x, i) => {
    const position = op("iota", [], { shape: along(x, length, 1), axis });
    const even = atEven ? op("select", [op("eq", [position, 0]), x, spaced(atEven[i], 2)]) : x;
    return op("select", [op("eq", [op("and", [position, 1]), 0]), even, spaced(atOdd[i], 1)]);
  });
}
