import type { Graph, Operation, Value } from "./graph.ts";
import type { OpKind } from "./kinds.ts";

// Questions about the ops of a graph that need none of their rules.

/** The ops of `graph` and of its regions, in the order of the text. */
export function allOperations(graph: Graph): Operation[] {
  const all: Operation[] = [];
  const visit = ({ operations }: Graph): void => {
    for (const op of operations) {
      all.push(op);
      op.regions.forEach(visit);
    }
  };
  visit(graph);
  return all;
}

/** Whether `test` holds for any op of `graph` or of its regions. */
export const hasOperation = (graph: Graph, test: (op: Operation) => boolean): boolean =>
  graph.operations.some((op) => test(op) || op.regions.some((region) => hasOperation(region, test)));

export const isConstantKind = (kind: OpKind): boolean => kind === "const" || kind === "arith.constant";

/** Whether `op` is a loop or a branch. */
export const isControl = ({ kind }: Pick<Operation, "kind">): boolean =>
  kind === "while" || kind === "scan" || kind === "cond";

/** Whether `op` is a loop or holds one, so that the sizes of its values say nothing of how long it runs. */
export const hasLoop = (op: Pick<Operation, "kind" | "regions">): boolean =>
  op.kind === "while" || op.kind === "scan" || op.regions.some((region) => region.operations.some(hasLoop));

/** The values that `graph` reads or gives. */
export const usedValues = (graph: Graph): Set<Value> =>
  new Set([...graph.operations.flatMap((op) => op.inputs), ...graph.results]);

/** How many times each value is an operand or a result. */
export function useCounts({ operations, results }: Graph): Map<Value, number> {
  const uses = new Map<Value, number>();
  const count = (value: Value): unknown => uses.set(value, (uses.get(value) ?? 0) + 1);
  for (const { inputs } of operations) inputs.forEach(count);
  results.forEach(count);
  return uses;
}
