import { type DType, NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { walk } from "../../compiler/ops/walk.ts";
import { findNaN, hasWatchedOps } from "../../compiler/passes/find-nan/index.ts";
import { markUsed } from "./conditions.ts";
import { currentContext, currentTrace } from "./dispatch.ts";
import { toTensor } from "./operands.ts";
import type { Tensor } from "./tensor.ts";

/** Runs or records the ops of `graph` in the present context. A number parameter takes a number, traced or not. */
export function replay(graph: Graph, inputs: readonly (Tensor | number)[]): Tensor[] {
  markUsed(inputs);
  for (const condition of graph.conditions) currentTrace()?.require(condition);
  const context = currentContext();
  const checked = !currentTrace() && hasWatchedOps(graph) ? findNaN(graph, false) : graph;
  return walk(checked, inputs, (op, operands) =>
    op.inputs[0]?.type.dtype === NUMBER_DTYPE
      ? [toTensor(graph.name, operands[0], op.attributes.dtype as DType)]
      : context.apply(op.kind, operands as Tensor[], op),
  ) as Tensor[];
}
