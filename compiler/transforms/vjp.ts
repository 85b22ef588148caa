import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { jvpGraph, partialEval, transposeGraph } from "./index.ts";

export interface VjpGraphs {
  /** From the inputs to the outputs, and then the residuals. */
  readonly forward: Graph;
  /** From the residuals, and then the cotangents of the `seeded` outputs, to the cotangents of the active inputs. */
  readonly backward: Graph;
  /** The outputs that were wanted and that depend on an active input. */
  readonly seeded: readonly boolean[];
  /** For each active input, whether its cotangent is anything but zeros for want of a path. */
  readonly reached: readonly boolean[];
}

/** Reverse-mode differentiation of the `wanted` results with respect to the `active` parameters. */
export function vjpGraphs(graph: Graph, active: readonly boolean[], wanted: readonly boolean[]): VjpGraphs {
  const jvp = jvpGraph(graph, active, [], "reverse");
  const after = (count: number, values: readonly unknown[]): boolean[] => values.map((_, i) => i >= count);
  const { parameters, results } = jvp.graph;
  const { known, unknown, deferred } = partialEval(
    jvp.graph,
    after(graph.parameters.length, parameters),
    after(graph.results.length, results),
  );
  if (deferred.slice(0, graph.results.length).includes(true)) {
    const advice = "A customJvp rule must compute its result from the primals alone.";
    fail("not-differentiable", `A result of ${graph.name} depends on a tangent. ${advice}`);
  }
  const linear = unknown.parameters.map((_, i) => i < parameters.length - graph.parameters.length);
  const seeds = wanted.filter((_, i) => jvp.active[i]);
  const { graph: backward, reached } = transposeGraph(unknown, linear, seeds);
  return {
    forward: known,
    backward,
    reached,
    seeded: wanted.map((isWanted, i) => isWanted && jvp.active[i]),
  };
}
