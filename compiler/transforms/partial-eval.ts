import type { Graph, Operation, Value } from "../ir/graph.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Mask } from "../ops/masks.ts";
import type { Transforms } from "../ops/primitive.ts";
import { literalOf } from "../ops/primitives/constants.ts";
import { walkKeeping } from "../ops/walk.ts";

/** `findNaN` can follow an infinity only within one graph, so the slopes that it watches are left to the later one. */
const isWatchedSlope = ({ traits, location }: Operation): boolean =>
  Boolean(location?.marks?.watched && location.marks.gradientOf && traits.elementwise);

/** Splits `graph` into what can be computed without its `unknown` parameters, and the rest. See `Transforms.split`. */
export function partialEvalWith(
  transforms: Transforms,
  graph: Graph,
  unknown: Mask,
  forced: Mask = [],
): ReturnType<Transforms["split"]> {
  const now = new Emitter(newBuilder(graph.name));
  const later = new Emitter(newBuilder(graph.name));
  const deferred = new Set<Value>();
  const defer = (value: Value): Value => {
    deferred.add(value);
    return value;
  };
  const residuals: Value[] = [];
  const carried = new Map<Value, Value>();

  /** A known value as the later graph sees it. Scalar literals, and broadcasts, are cheaper to repeat than to keep. */
  function carry(value: Value): Value {
    if (deferred.has(value)) return value;
    let copy = carried.get(value);
    if (copy) return copy;
    const { producer } = value;
    const isBroadcast = producer?.kind === "broadcast" && producer.inputs[0].producer?.kind !== "broadcast";
    if (producer && (isBroadcast || literalOf(value)?.data.length === 1)) {
      [copy] = later.repeat(producer, producer.inputs.map(carry));
    } else if (producer && isWatchedSlope(producer)) {
      const operands = producer.inputs.map(carry);
      const reader = later.origin;
      later.origin = producer;
      [copy] = later.repeat(producer, operands);
      later.origin = reader;
    } else {
      copy = later.builder.addParameter(value.type);
      residuals.push(value);
    }
    carried.set(value, copy);
    return copy;
  }

  const inputs = graph.parameters.map(({ type }, i) =>
    unknown[i] ? defer(later.builder.addParameter(type)) : now.builder.addParameter(type),
  );
  const results = walkKeeping(graph, inputs, (op, operands) => {
    now.origin = later.origin = op;
    const waiting = operands.map((operand) => deferred.has(operand));
    if (!waiting.includes(true)) return now.repeat(op, operands);
    const { split } = primitiveOf(op.kind);
    if (!split) return later.repeat(op, operands.map(carry)).map(defer);
    const { attributes, regions } = op;
    const parts = split(now, later, { inputs: operands, deferred: waiting, attributes, regions, transforms, carry });
    return parts.outputs.map((output, i) => (parts.deferred[i] ? defer(output) : output));
  });
  const waits = results.map((result, i) => deferred.has(result) || Boolean(forced[i]));
  const rest = later.builder.finalize(results.filter((_, i) => waits[i]).map(carry));
  return {
    known: now.builder.finalize([...results.filter((_, i) => !waits[i]), ...residuals]),
    unknown: rest,
    deferred: waits,
  };
}
