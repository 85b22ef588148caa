import type { Dim } from "../ir/dim.ts";
import type { Graph } from "../ir/graph.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Mask } from "../ops/masks.ts";
import type { Primitive, Transforms } from "../ops/primitive.ts";
import { broadcastToBatch } from "../ops/rules/batching.ts";
import { walkAndEmit, withoutDeadCode } from "../ops/walk.ts";
import { perExampleCall } from "./registered.ts";

/**
 * Rewrites `graph` to handle a whole batch at once, with each op's `batch` rule. The batch is always the first axis.
 * That keeps the rules simple and costs nothing, since a transpose is a view that fuses away.
 */
export function batchWith(
  transforms: Transforms,
  graph: Graph,
  batched: Mask,
  size: Dim,
  forced: Mask = [],
): ReturnType<Transforms["batch"]> {
  const b = new Emitter(newBuilder(graph.name));
  const parameters = graph.parameters.map(({ type }, i) => ({
    value: b.builder.addParameter(batched[i] ? { dtype: type.dtype, shape: [size, ...type.shape] } : type),
    batched: batched[i],
  }));
  const results = walkAndEmit(b, graph, parameters, (_, op, operands) => {
    const inputs = operands.map(({ value }) => value);
    const flags = operands.map((operand) => operand.batched);
    if (!flags.includes(true)) return b.clone(op, inputs).map((value) => ({ value, batched: false }));
    const { kind, attributes, regions } = perExampleCall(op, graph) ?? op;
    // Only ops that cannot get here lack a rule: those without inputs, and those that passes create.
    const batch = primitiveOf(kind).batch as NonNullable<Primitive["batch"]>;
    const result = batch(b, { inputs, batched: flags, size, attributes, regions, transforms });
    return result.outputs.map((value, i) => ({ value, batched: result.batched[i] }));
  });
  const outputs = results.map(({ value, batched }, i) =>
    forced[i] && !batched ? broadcastToBatch(b, value, size) : value,
  );
  return {
    graph: withoutDeadCode(b.builder.finalize(outputs)),
    batched: results.map(({ batched }, i) => batched || Boolean(forced[i])),
  };
}
