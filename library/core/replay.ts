import { bindsSizes, refuseDataSizes, sizesBoundBy, usesDataSizes } from "../../compiler/ir/data-sizes.ts";
import { type DType, NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph, Operation } from "../../compiler/ir/graph.ts";
import { DataSizeValues } from "../../compiler/ops/data-size-values.ts";
import { branchAt } from "../../compiler/ops/primitives/control/cond.ts";
import { specializeOperation } from "../../compiler/ops/specialize.ts";
import { walkAndRelease } from "../../compiler/ops/walk.ts";
import { findNaN, hasWatchedOps } from "../../compiler/passes/find-nan/index.ts";
import { markUsed } from "./bool-uses.ts";
import { valuesAreVisible } from "./data-sizes.ts";
import { currentContext, currentTrace } from "./dispatch.ts";
import { toTensor } from "./operands.ts";
import { dataOf, type Tensor } from "./tensor.ts";

// Replays the ops of a graph in the current context. This is how a transformed graph, such as a gradient, is run
// eagerly or inlined into an enclosing trace.

function replayOperation(
  graph: Graph,
  op: Operation,
  operands: (Tensor | number)[],
  context = currentContext(),
): Tensor[] {
  return op.inputs[0]?.type.dtype === NUMBER_DTYPE
    ? [toTensor(graph.name, operands[0], op.attributes.dtype as DType)]
    : context.apply(op.kind, operands as Tensor[], op);
}

/**
 * Replays a graph with data-dependent sizes where values can be read. Each size is read, and later ops are specialized
 * to it.
 */
function replayWithDataSizes(graph: Graph, inputs: readonly (Tensor | number)[], sizes: DataSizeValues): Tensor[] {
  const read = (scalar: Tensor | number): number => Number(dataOf(scalar as Tensor).data[0]);
  return walkAndRelease(graph, inputs, (op, operands) => {
    if (op.kind === "bind_size") {
      sizes.bind(op, operands.map(read));
      return operands.slice(0, 1);
    }
    if (!usesDataSizes(op)) return replayOperation(graph, op, operands);
    if (op.kind !== "cond" && sizesBoundBy(op).length === 0) {
      return replayOperation(graph, { ...op, ...specializeOperation(op, sizes.values) }, operands);
    }
    // Replay only the branch that is taken: another one may be invalid at these sizes.
    const isBranch = op.kind === "cond";
    const region = isBranch ? branchAt(op.regions, read(operands[0])) : op.regions[0];
    if (op.kind === "custom_derivative") refuseDataSizes(region, "Its custom rule then works only under jit.");
    const inner = new DataSizeValues(region, sizes.values);
    const results = replayWithDataSizes(region, operands.slice(isBranch ? 1 : 0), inner);
    sizes.adopt(op, inner);
    return results;
  }) as Tensor[];
}

/**
 * Runs or records the ops of `graph` in the current context. A number parameter takes a number, traced or not. Any
 * data-dependent sizes that are read are added to `knownSizes`, for a backward pass that uses them.
 */
export function replay(
  graph: Graph,
  inputs: readonly (Tensor | number)[],
  knownSizes = new Map<string, number>(),
): Tensor[] {
  markUsed(inputs);
  const checked = !currentTrace() && hasWatchedOps(graph) ? findNaN(graph, false) : graph;
  if (knownSizes.size > 0 || (bindsSizes(graph) && valuesAreVisible())) {
    const sizes = new DataSizeValues(checked, knownSizes);
    const results = replayWithDataSizes(checked, inputs, sizes);
    for (const [name, value] of sizes.values) knownSizes.set(name, value);
    return results;
  }
  for (const condition of graph.conditions) currentTrace()?.require(condition);
  const context = currentContext();
  return walkAndRelease(checked, inputs, (op, operands) => replayOperation(graph, op, operands, context)) as Tensor[];
}
