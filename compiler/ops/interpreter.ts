import type { TensorData } from "../../runtime/arrays.ts";
import { Deadline } from "../../runtime/timeout.ts";
import { mapDims } from "../ir/attributes.ts";
import { bindsSizes, checkSizeScopes } from "../ir/data-sizes.ts";
import { type Dim, substituteDim } from "../ir/dim.ts";
import { joinParts, partOf, roundIfHalf } from "../ir/elements.ts";
import type { Graph, Operation } from "../ir/graph.ts";
import { checkTensorSize } from "../ir/limits.ts";
import { locatingErrors } from "../ir/location.ts";
import { allOperations } from "../ir/operations.ts";
import { isComplexType, isStatic } from "../ir/types.ts";
import { DataSizeValues } from "./data-size-values.ts";
import { primitiveOf } from "./index.ts";
import type { StaticType } from "./primitive.ts";
import { branchAt } from "./primitives/control/cond.ts";
import { walkAndRelease } from "./walk.ts";

// The reference interpreter. It runs a graph op by op through each record's `evaluate`, and every target is tested
// against it.

/** Called with an op each time that one of its regions has run. */
type AfterRegion = (op: Operation) => void;

/** Evaluates one op. `outputs` are the types of its results, and `run` runs one of its regions. */
export function evaluate(
  { kind, attributes, regions, location }: Pick<Operation, "kind" | "attributes" | "regions" | "location">,
  inputs: readonly TensorData[],
  outputs: readonly StaticType[],
  run: (region: Graph, inputs: readonly TensorData[]) => TensorData[] = interpret,
): TensorData[] {
  const rules = primitiveOf(kind);
  for (const { dtype, shape } of outputs) checkTensorSize(dtype, shape, location);
  if (typeof rules.complex === "function" && isComplexType(outputs[0])) {
    const { shape } = outputs[0];
    const evaluatePart = (part: number) => {
      const parts = inputs.map((input) => (isComplexType(input) ? partOf(input, part) : input));
      return evaluate({ kind, attributes, regions, location }, parts, [{ dtype: "float32", shape }])[0].data;
    };
    return [{ dtype: "complex64", shape, data: joinParts(evaluatePart(0), evaluatePart(1)) }];
  }
  const results = locatingErrors(() => rules.evaluate(inputs, attributes, { outputs, regions, run }), location);
  return outputs.map(({ dtype, shape }, i) => ({ dtype, shape, data: roundIfHalf(dtype, results[i]) }));
}

/** Runs `graph` on `inputs`. Its shapes must be static, except for data sizes: `specialize` it first. */
export function interpret(graph: Graph, inputs: readonly TensorData[], after?: AfterRegion): TensorData[] {
  if (bindsSizes(graph)) {
    checkSizeScopes(graph);
    return interpretWithDataSizes(graph, inputs, new DataSizeValues(graph), after);
  }
  return walkAndRelease(graph, inputs, (op, operands) => {
    const outputs = op.results.map((result) => result.type as StaticType);
    if (!after) return evaluate(op, operands, outputs);
    return evaluate(op, operands, outputs, (region, regionInputs) => {
      const results = interpret(region, regionInputs, after);
      after(op);
      return results;
    });
  });
}

/**
 * Like `interpret`, for a graph with data sizes. Their current values are substituted into each op before it is
 * evaluated.
 */
export function interpretWithDataSizes(
  graph: Graph,
  inputs: readonly TensorData[],
  sizes: DataSizeValues,
  after?: AfterRegion,
  evaluateOp = evaluate,
): TensorData[] {
  const resolve = (dim: Dim): number => substituteDim(dim, (name) => sizes.values.get(name)) as number;
  return walkAndRelease(graph, inputs, (op, operands) => {
    if (op.kind === "bind_size") {
      const values = operands.map(({ data }) => data[0]);
      sizes.bind(op, values);
      return operands.slice(0, 1);
    }
    const run = (region: Graph, regionInputs: readonly TensorData[]): TensorData[] => {
      const inner = new DataSizeValues(region, sizes.values);
      const results = interpretWithDataSizes(region, regionInputs, inner, after, evaluateOp);
      sizes.adopt(op, inner);
      after?.(op);
      return results;
    };
    // The shapes of these results may be known only once the region has run.
    if (op.kind === "cond") return run(branchAt(op.regions, operands[0].data[0]), operands.slice(1));
    if (op.traits.call) return run(op.regions[0], operands.slice(0, op.regions[0].parameters.length));
    const outputs = op.results.map(({ type }) => ({ dtype: type.dtype, shape: type.shape.map(resolve) }));
    return evaluateOp({ ...op, attributes: mapDims(op.attributes, resolve) }, operands, outputs, run);
  });
}

/** Like `interpret`, but a loop that is still running after `milliseconds` throws a timeout error. */
export function interpretWithin(
  milliseconds: number | undefined,
  graph: Graph,
  inputs: readonly TensorData[],
): TensorData[] {
  // The interpreter materializes every value. Reject one that is too large now, before doing the work that leads up to
  // it.
  for (const { results, location } of graph.operations) {
    for (const { type } of results) if (isStatic(type.shape)) checkTensorSize(type.dtype, type.shape, location);
  }
  if (milliseconds === undefined) return interpret(graph, inputs);
  const loops = allOperations(graph).filter(({ traits }) => traits.control === "loop");
  const positions = loops.map(({ location }) => location?.position ?? null);
  const deadline = new Deadline(graph.name, { milliseconds, loops: positions });
  deadline.start();
  return interpret(graph, inputs, (op) => {
    if (loops.includes(op)) deadline.poll(loops.indexOf(op));
  });
}
