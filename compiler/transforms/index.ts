import type { Graph } from "../ir/graph.ts";
import type { Mask } from "../ops/masks.ts";
import type { Transforms } from "../ops/primitive.ts";
import { type JvpGraph, jvpWith, type Mode } from "./jvp.ts";
import { partialEvalWith } from "./partial-eval.ts";
import { transposeWith } from "./transpose.ts";
import { batchWith } from "./vmap.ts";

// The four graph transforms. They call one another through the rules of ops with regions: batching a custom derivative
// differentiates, for example. To avoid an import cycle each takes all four as an argument, and this file ties the
// knot.

/** Forward-mode differentiation with respect to the `active` parameters. */
export const jvpGraph = (graph: Graph, active: Mask, forced?: Mask, mode: Mode = "forward"): JvpGraph =>
  jvpWith({ mode, transforms: mode === "forward" ? transforms : inReverseMode }, graph, active, forced);

export const partialEval: Transforms["partialEval"] = (...args) => partialEvalWith(transforms, ...args);

export const batchGraph: Transforms["batch"] = (...args) => batchWith(transforms, ...args);

export const transposeGraph = (graph: Graph, isLinear: Mask, seeded: Mask): { graph: Graph; reached: Mask } =>
  transposeWith(transforms, graph, isLinear, seeded);

const transforms: Transforms = {
  jvp: jvpGraph,
  partialEval,
  transpose: (...args) => transposeGraph(...args).graph,
  batch: batchGraph,
};

const inReverseMode: Transforms = {
  ...transforms,
  jvp: (graph, active, forced) => jvpGraph(graph, active, forced, "reverse"),
};
