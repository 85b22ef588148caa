import type { Graph, Operation, Value } from "../ir/graph.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Mask } from "../ops/masks.ts";
import type { Transforms } from "../ops/primitive.ts";
import { literalOf } from "../ops/primitives/constants.ts";
import { walkGraph } from "../ops/walk.ts";

// Partial evaluation. Reverse mode uses it to separate the output of `jvp` into a forward pass and a linear function of
// the tangents. For `y = sin(x)`:
//
//   known:   x       -> sin(x), cos(x)      cos(x) is a residual
//   unknown: (dx, r) -> dx * r

/**
 * `findNaN` can follow an infinity only within one graph, so the derivative ops that it watches are repeated in the
 * later graph.
 */
const isWatchedDerivative = ({ traits, location }: Operation): boolean =>
  Boolean(location?.marks?.watched && location.marks.gradientOf && traits.elementwise);

/**
 * Splits `graph` into what can be computed without its `unknown` parameters, and the rest. See
 * `Transforms.partialEval`.
 */
export function partialEvalWith(
  transforms: Transforms,
  graph: Graph,
  unknown: Mask,
  forced: Mask = [],
): ReturnType<Transforms["partialEval"]> {
  const now = new Emitter(newBuilder(graph.name));
  const later = new Emitter(newBuilder(graph.name));
  const deferred = new Set<Value>();
  const defer = (value: Value): Value => {
    deferred.add(value);
    return value;
  };
  const residuals: Value[] = [];
  const laterCopies = new Map<Value, Value>();

  /**
   * Makes `value` available in the later graph. It usually becomes a residual, but a scalar constant or a broadcast is
   * cheaper to recompute than to store.
   */
  function toLater(value: Value): Value {
    if (deferred.has(value)) return value;
    let copy = laterCopies.get(value);
    if (copy) return copy;
    const { producer } = value;
    const isBroadcast = producer?.kind === "broadcast" && producer.inputs[0].producer?.kind !== "broadcast";
    if (producer && (isBroadcast || literalOf(value)?.data.length === 1)) {
      [copy] = later.clone(producer, producer.inputs.map(toLater));
    } else if (producer && isWatchedDerivative(producer)) {
      const operands = producer.inputs.map(toLater);
      [copy] = later.withOrigin(producer, () => later.clone(producer, operands));
    } else {
      copy = later.builder.addParameter(value.type);
      residuals.push(value);
    }
    laterCopies.set(value, copy);
    return copy;
  }

  const inputs = graph.parameters.map(({ type }, i) =>
    unknown[i] ? defer(later.builder.addParameter(type)) : now.builder.addParameter(type),
  );
  const results = walkGraph(graph, inputs, (op, operands) => {
    now.origin = later.origin = op;
    const isDeferred = operands.map((operand) => deferred.has(operand));
    if (!isDeferred.includes(true)) return now.clone(op, operands);
    const { partialEval } = primitiveOf(op.kind);
    if (!partialEval) return later.clone(op, operands.map(toLater)).map(defer);
    const { attributes, regions } = op;
    const parts = partialEval(now, later, {
      inputs: operands,
      deferred: isDeferred,
      attributes,
      regions,
      transforms,
      toLater,
    });
    return parts.outputs.map((output, i) => (parts.deferred[i] ? defer(output) : output));
  });
  const deferredResults = results.map((result, i) => deferred.has(result) || Boolean(forced[i]));
  const unknownGraph = later.builder.finalize(results.filter((_, i) => deferredResults[i]).map(toLater));
  return {
    known: now.builder.finalize([...results.filter((_, i) => !deferredResults[i]), ...residuals]),
    unknown: unknownGraph,
    deferred: deferredResults,
  };
}
