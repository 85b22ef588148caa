import type { Graph } from "../../compiler/ir/graph.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import type { DumpStage } from "../../compiler/stages.ts";
import { refuse } from "../report.ts";
import { collect } from "./collect.ts";
import { type Diagram, diagramOf, diagramOfKernels } from "./diagram.ts";
import { dotText } from "./dot.ts";
import { htmlText } from "./html.ts";

function diagramAt(graph: Graph, stage: DumpStage, options: CompilerOptions): Diagram {
  if (stage === "traced") return diagramOf(graph);
  if (stage === "optimized") return diagramOf(optimize(graph, options));
  if (stage === "kernels") return diagramOfKernels(programOf(graph, options));
  return refuse("usage", `The ${stage} stage is code, not a graph. --format dot draws traced, optimized or kernels.`);
}

/** The output of `ir --format` for `graph`, which was loaded from the file `model`. */
export async function render(
  format: "dot" | "html",
  model: string,
  graph: Graph,
  stage: DumpStage,
  options: CompilerOptions,
) {
  if (format === "dot") return dotText(graph.name, diagramAt(graph, stage, options));
  return htmlText(await collect(model, graph, stage, options));
}
