import type { Graph, Operation, Value } from "../ir/graph.ts";
import { marked } from "../ir/marks.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Mask } from "../ops/masks.ts";
import type { Tangent, Transforms } from "../ops/primitive.ts";
import { refuseNonlinear } from "../ops/rules/linearity.ts";
import { withoutDeadCode } from "../ops/walk.ts";

/** Whether `op` multiplies two tangents or divides by one, as only a faulty custom rule can make it. */
function isNonlinearUse({ kind, traits }: Operation, known: readonly Tangent[]): boolean {
  return kind === "div" ? !known[1] : (kind === "mul" || traits.product === true) && !known[0] && !known[1];
}

/**
 * The transpose of a graph that is linear in the parameters that `isLinear` marks. It takes the other parameters, and
 * then a cotangent for each result that is `seeded`, and gives the cotangents of the linear parameters. Those that no
 * cotangent has `reached` get zeros.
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

  const linear: Operation[] = [];
  for (const op of graph.operations) {
    if (!op.inputs.every((input) => known.has(input))) {
      linear.push(op);
      continue;
    }
    b.origin = op;
    const results = b.repeat(
      op,
      op.inputs.map((input) => known.get(input) as Value),
    );
    for (const [i, result] of op.results.entries()) known.set(result, results[i]);
  }

  const totals = new Map<Value, Tangent>();
  const accumulate = (value: Value, cotangent: Tangent): void => {
    if (cotangent && !known.has(value)) totals.set(value, b.total([totals.get(value), cotangent]));
  };
  for (const [i, result] of graph.results.entries()) {
    if (seeded[i]) accumulate(result, b.builder.addParameter(result.type));
  }

  for (const op of linear.reverse()) {
    const cotangents = op.results.map((result) => totals.get(result));
    if (!cotangents.some(Boolean)) continue;
    const gradientOf = op.kind === "custom_linear" && { gradientOf: op.attributes.name as string };
    b.origin = { location: marked(op.location, { transposed: true, ...gradientOf }), scope: op.scope };
    const { transpose } = primitiveOf(op.kind);
    const inputs = op.inputs.map((input) => known.get(input));
    if (!transpose || isNonlinearUse(op, inputs)) refuseNonlinear(op.kind, op.location);
    const types = op.inputs.map((input) => input.type);
    const parts = transpose(b, {
      transforms,
      inputs,
      types,
      cotangents,
      attributes: op.attributes,
      regions: op.regions,
    });
    for (const [i, input] of op.inputs.entries()) accumulate(input, parts[i]);
  }

  const parameters = graph.parameters.filter((_, i) => isLinear[i]);
  const results = parameters.map((value) => totals.get(value) ?? b.zeros(value.type));
  return { graph: withoutDeadCode(b.builder.finalize(results)), reached: parameters.map((value) => totals.has(value)) };
}
