import type { Graph } from "../../ir/graph.ts";
import { sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { landedUpdates } from "../../ops/primitives/indexing.ts";
import { rebuild } from "../../ops/walk.ts";

/** Of several updates that set one place the last must win. Threads run in no order, so the others are sent out of range beforehand. */
export const dropOverwrittenUpdates = (graph: Graph): Graph =>
  rebuild(graph, (b: Emitter, operation, inputs) => {
    const [x, updates, first, ...rest] = inputs;
    const sets = operation.kind === "scatter" && operation.attributes.combine === "set";
    if (!sets || sizeOf(first.type) === 1 || sizeOf(x.type) === 0)
      return b.repeat(operation, inputs, dropOverwrittenUpdates);
    const wins = landedUpdates(b, x.type, [first, ...rest], {
      axes: operation.attributes.axes as number[],
      combine: "set",
    });
    return b.repeat(operation, [x, updates, b.select(b.reshape(wins, first.type.shape), first, -1), ...rest]);
  });
