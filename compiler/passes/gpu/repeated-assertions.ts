import type { Graph, Value } from "../../ir/graph.ts";
import { getOrCompute } from "../../ir/maps.ts";
import { rebuild } from "../../ops/walk.ts";

/**
 * Drops each assertion whose condition has been asserted before. A call reports only its first failure, so the later
 * one could never be reported. This matters because every layer of an imported decoder checks the same lengths, and
 * each check is a kernel launch.
 */
export function dropRepeatedAssertions(graph: Graph): Graph {
  const asserted = new Map<Value, Value[]>();
  return rebuild(graph, (b, op, inputs) => {
    if (op.kind !== "assert") return b.clone(op, inputs, dropRepeatedAssertions);
    return getOrCompute(asserted, inputs[0], () => b.clone(op, inputs));
  });
}
