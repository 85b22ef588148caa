import type { Graph, Operation, Value } from "../../ir/graph.ts";
import type { Shape } from "../../ir/types.ts";
import { leads } from "./probes.ts";

// Under `vmap`, a `cond` runs both branches for every example (lane), and selects the results. A NaN in a lane that did
// not take the branch is harmless. This file finds the mask of the lanes that did.

/** A bool tensor, and the shape in which it lines up with the leading axes of a batch. */
interface Lanes {
  readonly value: Value;
  readonly shape: Shape;
}

function lanesOf({ inputs: [condition], results: [result] }: Operation): Lanes {
  let value = condition;
  while (value.producer?.kind === "reshape") [value] = value.producer.inputs;
  // An outer vmap may have added axes that the condition does not vary along.
  const added = result.type.shape.slice(condition.type.shape.length).map(() => 1);
  const shape = [...added, ...condition.type.shape];
  return { value, shape: shape.slice(0, shape.findLastIndex((size) => size !== 1) + 1) };
}

/**
 * Returns a function that finds the masks which may hold the lanes `set` for an op, best first.
 *
 * The masks are the conditions of the selects that guard a branch's operands. Those come before the branch's ops, or
 * after them in a backward pass. The nearest select wins, because all calls of one jitted function share the same
 * `set`.
 */
export function laneFinder({ operations }: Graph): (op: Operation, set: object) => Lanes[] {
  const order = new Map(operations.map((op, i) => [op, i]));
  const selects = operations.filter((op) => op.kind === "select" && op.location?.marks?.showsLanes);
  return (op, set) => {
    const own = selects.filter((select) => select.location?.marks?.showsLanes === set);
    const isBefore = (select: Operation): boolean => (order.get(select) as number) < (order.get(op) as number);
    const nearest = [own.findLast(isBefore), own.find((select) => !isBefore(select))];
    if (op.location?.marks?.transposed) nearest.reverse();
    const fits = ({ shape }: Lanes): boolean => leads(shape, op.results[0]?.type.shape ?? []);
    return nearest.flatMap((select) => {
      if (!select) return [];
      // An operand that an outer vmap does not batch is guarded with fewer axes than the op may have.
      const lanes = lanesOf(select);
      const views = own.map(lanesOf).filter((view) => view.value === lanes.value && fits(view));
      return views.sort((x, y) => y.shape.length - x.shape.length)[0] ?? lanes;
    });
  };
}
