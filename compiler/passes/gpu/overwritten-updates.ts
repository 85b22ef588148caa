import type { Graph, Value } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { landedUpdates } from "../../ops/primitives/indexing.ts";
import { rebuild } from "../../ops/walk.ts";

// DropOverwrittenUpdates: if several updates of a scatter set one element, the last must win, but GPU threads run in
// any order. So the index of every losing update is replaced by -1, which a scatter ignores:
//
//   scatter %x, %updates, [2, 5, 2]     ->     scatter %x, %updates, [-1, 5, 2]

const beforeBroadcast = (x: Value): Value => (x.producer?.kind === "broadcast" ? x.producer.inputs[0] : x);

/** Whether no two updates can have the same `positions`, as with `[example, starts[example] + token]`. */
function areDistinct(positions: readonly Value[]): boolean {
  const { shape } = positions[0].type;
  /** The axes, counted from the end, along which an update's own index can be recovered from its positions. */
  const known = new Set(shape.flatMap((size, axis) => (size === 1 ? axis - shape.length : [])));
  const isKnown = (x: Value): boolean =>
    beforeBroadcast(x).type.shape.every((size, axis, own) => size === 1 || known.has(axis - own.length));
  const countedAxis = (x: Value): number | undefined => {
    const { producer, type } = beforeBroadcast(x);
    if (producer?.kind === "iota") {
      const axis = (producer.attributes.axis as number) - type.shape.length;
      return type.shape.at(axis) === shape.at(axis) ? axis : undefined;
    }
    if (producer?.kind !== "add") return undefined;
    const [a, b] = producer.inputs;
    if (isKnown(b)) return countedAxis(a);
    return isKnown(a) ? countedAxis(b) : undefined;
  };
  for (const position of positions) {
    const axis = position.type.dtype === "int32" ? countedAxis(position) : undefined;
    if (axis !== undefined) known.add(axis);
  }
  return known.size === shape.length;
}

export const dropOverwrittenUpdates = (graph: Graph): Graph =>
  rebuild(graph, (b: Emitter, operation, inputs) => {
    const [x, updates, first, ...rest] = inputs;
    const sets = operation.kind === "scatter" && operation.attributes.combine === "set";
    if (!sets || areDistinct([first, ...rest]) || sizeOf(x.type) === 0)
      return b.clone(operation, inputs, dropOverwrittenUpdates);
    const wins = landedUpdates(b, x.type, [first, ...rest], {
      axes: operation.attributes.axes as number[],
      combine: "set",
    });
    return b.clone(operation, [x, updates, b.select(b.reshape(wins, first.type.shape), first, -1), ...rest]);
  });
