import type { Graph, Value } from "../../ir/graph.ts";
import { obtain } from "../../ir/maps.ts";
import { rebuild } from "../../ops/walk.ts";

/**
 * Drops each assertion of a condition that an earlier one has asserted. A call reports only its first failure, which the
 * later can never be. Each layer of an imported decoder checks the same lengths, and a check is a dispatch.
 */
export function dropRepeatedAssertions(graph: Graph): Graph {
  const asserted = new Map<Value, Value[]>();
  return rebuild(graph, (b, op, inputs) => {
    if (op.kind !== "assert") return b.repeat(op, inputs, dropRepeatedAssertions);
    return obtain(asserted, inputs[0], () => b.repeat(op, inputs));
  });
}
