import type { Graph, Operation, Value } from "../../ir/graph.ts";

/** The bool tensor that a select's condition is a view of. */
function lanesOf({ inputs: [condition] }: Operation): Value {
  let lanes = condition;
  while (lanes.producer?.kind === "reshape") [lanes] = lanes.producer.inputs;
  return lanes;
}

/**
 * Finds, for an op of `graph` that counts only in a set of lanes, the values that may hold that set, best first. The
 * selects that guard the operands of a branch come before its ops, and after them once they are transposed. The order
 * matters because each call of one jitted function brings the same identity.
 */
export function laneFinder({ operations }: Graph): (op: Operation, set: object) => Value[] {
  const order = new Map(operations.map((op, i) => [op, i]));
  const selects = operations.filter((op) => op.kind === "select" && op.location?.marks?.showsLanes);
  return (op, set) => {
    const own = selects.filter((select) => select.location?.marks?.showsLanes === set);
    const isBefore = (select: Operation): boolean => (order.get(select) as number) < (order.get(op) as number);
    const nearest = [own.findLast(isBefore), own.find((select) => !isBefore(select))];
    if (op.location?.marks?.transposed) nearest.reverse();
    return nearest.flatMap((select) => (select ? lanesOf(select) : []));
  };
}
