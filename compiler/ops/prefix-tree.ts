import type { Attributes } from "../ir/attributes.ts";
import type { OpKind } from "../ir/kinds.ts";
import type { TensorType } from "../ir/types.ts";

/**
 * An associative scan of `sequences` along an axis of static length, with O(n) work in O(log n) ops. It is generic so
 * that both derivative rules and the library can use it. `op` applies a primitive, and takes a number for a scalar of
 * the other operand's dtype.
 */
export function prefixTree<T extends { readonly type: TensorType }>(
  op: (kind: OpKind, inputs: (T | number)[], attributes?: Attributes) => T,
  sequences: readonly T[],
  axis: number,
  combine: (earlier: T[], later: T[]) => T[],
): readonly T[] {
  const length = sequences[0].type.shape[axis] as number;
  if (length < 2) return sequences;
  const perAxis = (x: T, onAxis: number, elsewhere: number): number[] =>
    x.type.shape.map((_, i) => (i === axis ? onAxis : elsewhere));
  const take = (xs: readonly T[], first: number, count: number, step: number): T[] =>
    xs.map((x) =>
      op("slice", [x], {
        start: perAxis(x, first, 0),
        shape: x.type.shape.with(axis, count),
        step: perAxis(x, step, 1),
      }),
    );
  /** Spreads `x` over every other position, starting at `first`, with zeros between. */
  const spaced = (x: T, first: number): T => {
    const spare = length - first - (2 * (x.type.shape[axis] as number) - 1);
    return op("pad", [x, 0], { low: perAxis(x, first, 0), high: perAxis(x, spare, 0), interior: perAxis(x, 1, 0) });
  };

  // Scanning the combined pairs gives the results at the odd positions. Each even position is one more step from the
  // odd one before it.
  const odds = Math.floor(length / 2);
  const evens = Math.floor((length - 1) / 2);
  const atOdd = prefixTree(op, combine(take(sequences, 0, odds, 2), take(sequences, 1, odds, 2)), axis, combine);
  const atEven = evens > 0 ? combine(take(atOdd, 0, evens, 1), take(sequences, 2, evens, 2)) : undefined;
  return sequences.map((x, i) => {
    const position = op("iota", [], { shape: perAxis(x, length, 1), axis });
    const even = atEven ? op("select", [op("eq", [position, 0]), x, spaced(atEven[i], 2)]) : x;
    return op("select", [op("eq", [op("and", [position, 1]), 0]), even, spaced(atOdd[i], 1)]);
  });
}
