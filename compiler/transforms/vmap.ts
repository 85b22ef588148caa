import type { Dim } from "../ir/dim.ts";
import type { Graph } from "../ir/graph.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Mask } from "../ops/masks.ts";
import type { Primitive, Transforms } from "../ops/primitive.ts";
import { splice, withoutDeadCode } from "../ops/walk.ts";
import { perExampleCall } from "./registered.ts";

/** `graph` for a whole batch at once. The batch is always the first axis: moving an axis costs nothing once it is fused. */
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
  const results = splice(b, graph, parameters, (_, op, operands) => {
    const inputs = operands.map(({ value }) => value);
    const flags = operands.map((operand) => operand.batched);
    if (!flags.includes(true)) return b.repeat(op, inputs).map((value) => ({ value, batched: false }));
    const { kind, attributes, regions } = perExampleCall(op, graph) ?? op;
    // An op that has no rule has no inputs, or is made only after the transforms have run.
    const batch = primitiveOf(kind).batch as NonNullable<Primitive["batch"]>;
    const made = batch(b, { inputs, batched: flags, size, attributes, regions, transforms });
    return made.outputs.map((value, i) => ({ value, batched: made.batched[i] }));
  });
  const outputs = results.map(({ value, batched }, i) =>
    forced[i] && !batched ? b.broadcast(value, [size, ...value.type.shape]) : value,
  );
  return {
    graph: withoutDeadCode(b.builder.finalize(outputs)),
    batched: results.map(({ batched }, i) => batched || Boolean(forced[i])),
  };
}
