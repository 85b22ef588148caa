import type { Graph, Operation, Value } from "./graph.ts";
import type { OpTraits } from "./traits.ts";

// Queries on graphs that need only the ops' traits, and none of their rules.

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

/** The fields that these queries read, so that they also work on an op that has not been built yet. */
interface OpLike {
  readonly traits: OpTraits;
  readonly regions: readonly Graph[];
}

/** Whether `op` is a loop or a branch in the form in which it is traced, and not a lowered one. */
export const isControl = ({ traits }: OpLike): boolean => traits.control !== undefined && !traits.lowered;

/** Whether `op` is or contains a traced loop, in which case the sizes of its values do not bound its running time. */
export const hasLoop = (op: OpLike): boolean =>
  (isControl(op) && op.traits.control === "loop") || op.regions.some((region) => region.operations.some(hasLoop));

/** Whether `op`, or anything in its regions, is an effect. */
export const hasEffect = (op: OpLike): boolean =>
  op.traits.effect === true || op.regions.some((region) => region.operations.some(hasEffect));

/** Whether `op` is an effect that can fail the call. */
export const isCheck = ({ traits }: Pick<OpLike, "traits">): boolean => traits.effect === true && !traits.prints;

/** Whether `op` becomes a program step of its own. It is never fused, and never part of a scalar routine. */
export const isStandalone = ({ kind, traits }: Operation): boolean =>
  traits.handwritten === true || kind === "composite" || kind === "bind_size";

/** The values that `graph` uses as operands or returns. */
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
