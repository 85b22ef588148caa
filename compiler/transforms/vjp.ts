import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { jvpGraph, partialEval, transposeGraph } from "./index.ts";

// Reverse-mode differentiation, in three steps as in JAX: `jvp`, partial evaluation, and transposition of the linear
// part.

export interface VjpGraphs {
  /** `(inputs) -> (outputs, residuals)`. */
  readonly forward: Graph;
  /** `(residuals, cotangents of seeded outputs) -> (cotangents of active inputs)`. */
  readonly backward: Graph;
  /** The outputs that were wanted and that depend on an active input. */
  readonly seeded: readonly boolean[];
  /** For each active input, whether any seeded output depends on it. If none does, its cotangent is zeros. */
  readonly reached: readonly boolean[];
}

/** Reverse-mode differentiation of the `wanted` results with respect to the `active` parameters. */
export function vjpGraphs(graph: Graph, active: readonly boolean[], wanted: readonly boolean[]): VjpGraphs {
  const jvp = jvpGraph(graph, active, [], "reverse");
  const isTangentInput = jvp.graph.parameters.map((_, i) => i >= graph.parameters.length);
  const isTangentOutput = jvp.graph.results.map((_, i) => i >= graph.results.length);

  const { known, unknown, deferred } = partialEval(jvp.graph, isTangentInput, isTangentOutput);
  if (deferred.slice(0, graph.results.length).includes(true)) {
    const advice = "A customJvp rule must compute its result from the primals alone.";
    fail("not-differentiable", `A result of ${graph.name} depends on a tangent. ${advice}`);
  }

  // The unknown half takes the tangents, in which it is linear, and then the residuals.
  const tangentCount = jvp.graph.parameters.length - graph.parameters.length;
  const linear = unknown.parameters.map((_, i) => i < tangentCount);
  const seeds = wanted.filter((_, i) => jvp.active[i]);
  const { graph: backward, reached } = transposeGraph(unknown, linear, seeds);
  return {
    forward: known,
    backward,
    reached,
    seeded: wanted.map((isWanted, i) => isWanted && jvp.active[i]),
  };
}
