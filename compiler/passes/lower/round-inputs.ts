import { isHalf } from "../../ir/dtype.ts";
import type { Graph } from "../../ir/graph.ts";
import { buildReplacement, inline } from "../../ops/walk.ts";

/**
 * Returns `graph` with each 16-bit float parameter rounded on entry, for callers that may pass any float32. It must run
 * after all simplification, which would drop a conversion to the same dtype.
 */
export function roundInputs(graph: Graph): Graph {
  if (!graph.parameters.some(({ type }) => isHalf(type.dtype))) return graph;
  return buildReplacement(graph, (b) => {
    const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
    const rounded = parameters.map((x) => (isHalf(x.type.dtype) ? b.op("convert", [x], { dtype: x.type.dtype }) : x));
    return inline(b, graph, rounded);
  });
}
