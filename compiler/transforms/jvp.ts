import type { Graph, Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder, primitiveOf } from "../ops/index.ts";
import type { Duals, Mask, Tangent } from "../ops/primitive.ts";
import { splice, withoutDeadCode } from "../ops/walk.ts";
import { transforms } from "./index.ts";

/** Emits the ops of `graph` together with their tangents. */
function differentiate(b: Emitter, graph: Graph, primals: readonly Value[], seeds: readonly Tangent[]): Duals {
  if (graph.optimized) {
    fail("not-differentiable", `@${graph.name} has been optimized, so its stopGradient barriers may be gone.`);
  }
  const pair = ({ outputs, tangents }: Duals) => outputs.map((value, i) => ({ value, tangent: tangents[i] }));
  const results = splice(b, graph, pair({ outputs: primals, tangents: seeds }), (_, op, duals) => {
    const inputs = duals.map((dual) => dual.value);
    const tangents = duals.map((dual) => dual.tangent);
    const primal = (): Value[] => b.repeat(op, inputs);
    const { jvp } = primitiveOf(op.kind);
    if (!jvp || !tangents.some(Boolean)) return pair({ outputs: primal(), tangents: [] });
    const { attributes, regions } = op;
    return pair(
      jvp(b, {
        transforms,
        inputs,
        tangents,
        attributes,
        regions,
        primal,
        differentiate: (...args) => differentiate(b, ...args),
      }),
    );
  });
  return { outputs: results.map((dual) => dual.value), tangents: results.map((dual) => dual.tangent) };
}

export interface JvpGraph {
  /** From the inputs and the tangents of the `active` ones, to the outputs and those tangents that are not zero. */
  readonly graph: Graph;
  /** Which outputs have a tangent. */
  readonly active: readonly boolean[];
}

/** Forward-mode differentiation with respect to the `active` parameters. */
export function jvpGraph(graph: Graph, active: Mask, forced: Mask = []): JvpGraph {
  const b = new Emitter(newBuilder(graph.name));
  const primals = graph.parameters.map(({ type }) => b.builder.addParameter(type));
  const seeds = primals.map(({ type }, i) => (active[i] ? b.builder.addParameter(type) : undefined));
  const { outputs, tangents: found } = differentiate(b, graph, primals, seeds);
  const tangents = outputs.map(({ type }, i) => found[i] ?? (forced[i] ? b.zeros(type) : undefined));
  return {
    graph: withoutDeadCode(b.builder.finalize([...outputs, ...tangents.filter((tangent) => tangent !== undefined)])),
    active: tangents.map(Boolean),
  };
}
