import type { TensorData } from "../../runtime/arrays.ts";
import { Deadline } from "../../runtime/timeout.ts";
import { mapDims } from "../ir/attributes.ts";
import { bindsSizes, checkSizeScopes } from "../ir/data-sizes.ts";
import { type Dim, substituteDim } from "../ir/dim.ts";
import { joinParts, partOf, rounded } from "../ir/elements.ts";
import type { Graph, Operation } from "../ir/graph.ts";
import { checkTensorSize } from "../ir/limits.ts";
import { atCallSite } from "../ir/location.ts";
import { allOperations } from "../ir/operations.ts";
import { isComplexType, isStatic } from "../ir/types.ts";
import { BoundSizes } from "./bound-sizes.ts";
import { primitiveOf } from "./index.ts";
import type { StaticType } from "./primitive.ts";
import { branchAt } from "./primitives/control/cond.ts";
import { walk } from "./walk.ts";

/** Called with an op each time that one of its regions has run. */
type AfterRegion = (op: Operation) => void;

/** The reference results of one op, whose results have the types `outputs`. */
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
    const [re, im] = [0, 1].map((part) => {
      const parts = inputs.map((input) => (isComplexType(input) ? partOf(input, part) : input));
      return evaluate({ kind, attributes, regions, location }, parts, [{ dtype: "float32", shape }])[0].data;
    });
    return [{ dtype: "complex64", shape, data: joinParts(re, im) }];
  }
  const results = atCallSite(() => rules.evaluate(inputs, attributes, { outputs, regions, run }), location);
  return outputs.map(({ dtype, shape }, i) => ({ dtype, shape, data: rounded(dtype, results[i]) }));
}

/** Runs a graph op by op, in JavaScript. This is the oracle for every target. Its only named sizes are those from data. */
export function interpret(graph: Graph, inputs: readonly TensorData[], after?: AfterRegion): TensorData[] {
  if (bindsSizes(graph)) {
    checkSizeScopes(graph);
    return interpretBinding(graph, inputs, new BoundSizes(graph), after);
  }
  return walk(graph, inputs, (op, operands) =>
    evaluate(
      op,
      operands,
      op.results.map((result) => result.type as StaticType),
      after &&
        ((region, given) => {
          const results = interpret(region, given, after);
          after(op);
          return results;
        }),
    ),
  );
}

/** `interpret`, for a graph with data sizes. Each op is run with the values that they have by then. */
export function interpretBinding(
  graph: Graph,
  inputs: readonly TensorData[],
  sizes: BoundSizes,
  after?: AfterRegion,
  evaluateOp = evaluate,
): TensorData[] {
  const fix = (dim: Dim): number => substituteDim(dim, (name) => sizes.values.get(name)) as number;
  return walk(graph, inputs, (op, operands) => {
    if (op.kind === "bind_size") {
      sizes.bind(
        op,
        operands.map(({ data }) => data[0]),
      );
      return operands.slice(0, 1);
    }
    const run = (region: Graph, given: readonly TensorData[]): TensorData[] => {
      const inner = new BoundSizes(region, sizes.values);
      const results = interpretBinding(region, given, inner, after, evaluateOp);
      sizes.adopt(op, inner);
      after?.(op);
      return results;
    };
    // The shapes of these results may be known only once the region has run.
    if (op.kind === "cond") return run(branchAt(op.regions, operands[0].data[0]), operands.slice(1));
    if (op.traits.call) return run(op.regions[0], operands.slice(0, op.regions[0].parameters.length));
    const outputs = op.results.map(({ type }) => ({ dtype: type.dtype, shape: type.shape.map(fix) }));
    return evaluateOp({ ...op, attributes: mapDims(op.attributes, fix) }, operands, outputs, run);
  });
}

/** `interpret`, with loops that stop after `milliseconds`, if that is given. */
export function interpretWithin(
  milliseconds: number | undefined,
  graph: Graph,
  inputs: readonly TensorData[],
): TensorData[] {
  // The interpreter stores every value. One that is too large is refused before the work that leads up to it.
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
