import type { Graph, Operation, Value } from "../ir/graph.ts";
import { markLocation } from "../ir/marks.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Mask } from "../ops/masks.ts";
import type { Tangent, Transforms } from "../ops/primitive.ts";
import { refuseNonlinear } from "../ops/rules/linearity.ts";
import { withoutDeadCode } from "../ops/walk.ts";

// Transposition turns a linear function of tangents into the backward pass. It visits the linear ops in reverse order,
// and applies each one's `transpose` rule.

/** Whether `op` multiplies two tangents or divides by one. Only a faulty custom rule can cause that. */
function isNonlinearUse({ kind, traits }: Operation, known: readonly Tangent[]): boolean {
  if (kind === "div") return !known[1];
  return (kind === "mul" || traits.product === true) && !known[0] && !known[1];
}

/**
 * Emits the ops of `graph` whose operands are all `known`, and adds their results to it. Returns the other, linear ops.
 */
function emitKnownOps(b: Emitter, graph: Graph, known: Map<Value, Value>): Operation[] {
  const linear: Operation[] = [];
  for (const op of graph.operations) {
    if (!op.inputs.every((input) => known.has(input))) {
      linear.push(op);
      continue;
    }
    b.origin = op;
    const operands = op.inputs.map((input) => known.get(input) as Value);
    const results = b.clone(op, operands);
    for (const [i, result] of op.results.entries()) known.set(result, results[i]);
  }
  return linear;
}

/**
 * Transposes a graph that is linear in the parameters that `isLinear` marks. The new graph is `(other parameters,
 * cotangents of seeded results) -> (cotangents of linear parameters)`. `reached` says which of those some cotangent
 * flows into. The others are zeros.
 */
export function transposeWith(
  transforms: Transforms,
  graph: Graph,
  isLinear: Mask,
  seeded: Mask,
): { graph: Graph; reached: Mask } {
  const b = new Emitter(newBuilder(graph.name));
  const known = new Map(
    graph.parameters.filter((_, i) => !isLinear[i]).map((value) => [value, b.builder.addParameter(value.type)]),
  );
  const linear = emitKnownOps(b, graph, known);

  const cotangentOf = new Map<Value, Tangent>();
  const accumulate = (value: Value, cotangent: Tangent): void => {
    if (cotangent && !known.has(value)) cotangentOf.set(value, b.sumTangents([cotangentOf.get(value), cotangent]));
  };
  for (const [i, result] of graph.results.entries()) {
    if (seeded[i]) accumulate(result, b.builder.addParameter(result.type));
  }

  for (const op of linear.reverse()) {
    const cotangents = op.results.map((result) => cotangentOf.get(result));
    if (!cotangents.some(Boolean)) continue;
    const gradientOf = op.kind === "custom_linear" && { gradientOf: op.attributes.name as string };
    b.origin = { location: markLocation(op.location, { transposed: true, ...gradientOf }), scope: op.scope };
    const { transpose } = primitiveOf(op.kind);
    const inputs = op.inputs.map((input) => known.get(input));
    if (!transpose || isNonlinearUse(op, inputs)) refuseNonlinear(op.kind, op.location);
    const types = op.inputs.map((input) => input.type);
    const { attributes, regions } = op;
    const inputCotangents = transpose(b, { transforms, inputs, types, cotangents, attributes, regions });
    for (const [i, input] of op.inputs.entries()) accumulate(input, inputCotangents[i]);
  }

  const parameters = graph.parameters.filter((_, i) => isLinear[i]);
  const results = parameters.map((value) => cotangentOf.get(value) ?? b.zeros(value.type));
  return {
    graph: withoutDeadCode(b.builder.finalize(results)),
    reached: parameters.map((value) => cotangentOf.has(value)),
  };
}
