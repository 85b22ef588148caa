import type { Graph, Value } from "../ir/graph.ts";

/**
 * JavaScript takes every object for true, so `if (x.greater(0))` cannot be made to throw. What gives it away is a scalar
 * bool that nothing uses. `read` holds the values that were looked at with `.item()`.
 */
export function warnOfUnusedConditions(graph: Graph, read: ReadonlySet<Value>): void {
  const used = new Set([...graph.operations.flatMap((op) => op.inputs), ...graph.results, ...read]);
  for (const { results, location } of graph.operations) {
    const [result] = results;
    if (results.length !== 1 || result.type.dtype !== "bool" || result.type.shape.length > 0 || used.has(result))
      continue;
    const position = location?.position;
    console.warn(
      "tracefuse: this scalar bool is never used. If it is the condition of an `if`, a loop or `?:`, JavaScript takes " +
        `every tensor for true: use np.where.${position ? `\n  at ${position.file}:${position.line}:${position.column}` : ""}`,
    );
  }
}
