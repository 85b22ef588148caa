import { subDims } from "../../../compiler/ir/dim.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { whileLoop } from "../../lax/control/loops.ts";
import { composite } from "../../primitives/composite.ts";
import { runFused } from "../../primitives/fused.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { entriesAt, equals, precedes } from "../../primitives/sort.ts";
import { padIfEmpty } from "./compaction.ts";

export type Side = "left" | "right";

/**
 * For each of `queries`, counts the elements of the sorted vector that are less than it, or for the side "right" less
 * or equal.
 */
export function ranksIn(sorted: Tensor, queries: Tensor, side: Side): Tensor {
  const search = (...operands: Tensor[]): Tensor[] => [
    composite("searchsorted", operands, { side }, (entries, x) => bisect(entries, x, side)),
  ];
  return runFused(`searchsorted ${side}`, [sorted, queries], search)[0];
}

/**
 * Like `ranksIn` with the side "right", except that a query equal to the last edge ranks before it, as a histogram
 * needs.
 */
export const ranksInClosed = (edges: Tensor, queries: Tensor): Tensor =>
  composite("searchsorted", [edges, queries], { side: "right", closed: true }, (entries, x) => {
    const last = toTensor("np.histogram", subDims(entries.type.shape[0], 1), "int32");
    return op("select", equals(x, entriesAt(entries, last), false), last, bisect(entries, x, "right"));
  });

/** A branch-free binary search. All queries take steps of the same length, so that it vectorizes. */
function bisect(sorted: Tensor, queries: Tensor, side: Side): Tensor {
  const [length] = sorted.type.shape;
  const entries = padIfEmpty(sorted);
  const advance = (ranks: Tensor, step: Tensor | number): Tensor => {
    const next = op("add", ranks, step);
    const last = entriesAt(entries, op("sub", next, 1));
    return side === "left"
      ? op("select", precedes(last, queries), next, ranks)
      : op("select", precedes(queries, last), ranks, next);
  };
  let ranks = filled(queries.type.shape, 0, "int32");
  if (typeof length === "number") {
    for (let remaining = length; remaining > 0; remaining >>= 1) ranks = advance(ranks, remaining - (remaining >> 1));
    return ranks;
  }
  const halve = ([known, remaining]: readonly Tensor[]): [Tensor, Tensor] => {
    const half = op("shift_right_logical", remaining, 1);
    return [advance(known, op("sub", remaining, half)), half];
  };
  return whileLoop(([, remaining]) => op("gt", remaining, 0), halve, [
    ranks,
    toTensor("np.searchsorted", length, "int32"),
  ])[0];
}
