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
  const { known, unknown } = partialEval(jvp.graph, graph.parameters.length, graph.results.length);
  const seeds = wanted.filter((_, i) => jvp.active[i]);
  return {
    forward: known,
    backward: transposeGraph(unknown, active.filter(Boolean).length, seeds),
    seeded: wanted.map((isWanted, i) => isWanted && jvp.active[i]),
  };
}
