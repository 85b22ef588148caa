import type { Graph } from "../ir/graph.ts";
import { jvpGraph } from "./jvp.ts";
import { partialEval } from "./partial-eval.ts";
import { transposeGraph } from "./transpose.ts";

export interface VjpGraphs {
  /** From the inputs to the outputs, and then the residuals. */
  readonly forward: Graph;
  /** From the residuals, and then the cotangents of the `seeded` outputs, to the cotangents of the active inputs. */
  readonly backward: Graph;
  /** The outputs that were wanted and that depend on an active input. */
  readonly seeded: readonly boolean[];
}

/** Reverse-mode differentiation of the `wanted` results with respect to the `active` parameters. */
export function vjpGraphs(graph: Graph, active: readonly boolean[], wanted: readonly boolean[]): VjpGraphs {
  const jvp = jvpGraph(graph, active);
  const after = (count: number, values: readonly unknown[]): boolean[] => values.map((_, i) => i >= count);
  const { parameters, results } = jvp.graph;
  const { known, unknown } = partialEval(
    jvp.graph,
    after(graph.parameters.length, parameters),
    after(graph.results.length, results),
  );
  const linear = unknown.parameters.map((_, i) => i < parameters.length - graph.parameters.length);
  const seeds = wanted.filter((_, i) => jvp.active[i]);
  return {
    forward: known,
    backward: transposeGraph(unknown, linear, seeds),
    seeded: wanted.map((isWanted, i) => isWanted && jvp.active[i]),
  };
}
