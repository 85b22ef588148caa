import type { Graph, Value } from "../ir/graph.ts";
import { literalOf } from "../ops/constants.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder } from "../ops/index.ts";
import { walk } from "../ops/walk.ts";

export interface SplitGraph {
  /** From the known inputs to the known outputs, and then the residuals. */
  readonly known: Graph;
  /** From the unknown inputs, and then the residuals, to the other outputs. */
  readonly unknown: Graph;
}

/**
 * Splits `graph` into what can be computed from its first `knownInputs` parameters, and the rest. Its first
 * `knownOutputs` results must not depend on the other parameters.
 */
export function partialEval(graph: Graph, knownInputs: number, knownOutputs: number): SplitGraph {
  const [now, later] = [new Emitter(newBuilder(graph.name)), new Emitter(newBuilder(graph.name))];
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
    } else {
      copy = later.builder.addParameter(value.type);
      residuals.push(value);
    }
    carried.set(value, copy);
    return copy;
  }

  const inputs = graph.parameters.map(({ type }, i) =>
    i < knownInputs ? now.builder.addParameter(type) : defer(later.builder.addParameter(type)),
  );
  const results = walk(graph, inputs, (op, operands) => {
    now.origin = later.origin = op;
    if (!operands.some((operand) => deferred.has(operand))) return now.repeat(op, operands);
    return later.repeat(op, operands.map(carry)).map(defer);
  });
  const unknown = later.builder.finalize(results.slice(knownOutputs).map(carry));
  return { known: now.builder.finalize([...results.slice(0, knownOutputs), ...residuals]), unknown };
}
