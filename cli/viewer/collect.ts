import { basename } from "node:path";
import type { Graph } from "../../compiler/ir/graph.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { type Stage, stageText } from "../../compiler/stages.ts";
import { kernelsText, watText, wgslText } from "./code.ts";
import type { Drawing, ViewerData } from "./data.ts";
import { diagramOf } from "./diagram.ts";
import { createLayout } from "./layout.ts";
import { firstRow, sitesOfRows } from "./rows.ts";
import { Sites } from "./sites.ts";
import { sourceOf } from "./source.ts";

/** How many nodes are laid out, over all the passes. It bounds the time taken and the size of the page. */
const NODE_BUDGET = 24_000;

interface Moment {
  readonly graph: Graph;
  readonly text: string;
}

/** Lays out the `opening` moment, then the first and the last, and then the others while the budget lasts. */
async function draw(moments: readonly Moment[], opening: number): Promise<Map<number, Drawing>> {
  const layOut = await createLayout();
  const drawings = new Map<number, Drawing>();
  let left = NODE_BUDGET;
  for (const i of new Set([opening, 0, moments.length - 1, ...moments.keys()])) {
    const { graph, text } = moments[i];
    const diagram = diagramOf(graph, firstRow(graph, text));
    if (i !== opening && diagram.length > left) continue;
    left -= diagram.length;
    drawings.set(i, layOut(diagram));
  }
  return drawings;
}

/** IR text without its first two lines, where the mark `optimized` comes and goes. */
const bodyOf = (text: string): string => text.replace(/^.*\n.*\n/, "");

/** Compiles `traced`, and gathers all that the page shows. The page opens at `stage`. */
export async function collect(model: string, traced: Graph, stage: Stage, given: CompilerOptions): Promise<ViewerData> {
  const target = stage === "wgsl" || (stage !== "wat" && given.target === "webgpu") ? "webgpu" : "wasm";
  const options: CompilerOptions = { ...given, target, dump: undefined };
  const sites = new Sites(traced);
  const moments: Moment[] = [];
  const passes: ViewerData["passes"][number][] = [];
  const program = programOf(sites.graph, {
    ...options,
    dump: (dump) => {
      given.dump?.(dump);
      const { pass, text, graph, patterns } = dump;
      if (moments.length === 0 || bodyOf(text) !== bodyOf(moments[moments.length - 1].text))
        moments.push({ graph, text });
      const fired = Object.entries(patterns).map(([name, count]) => `${name} ×${count}`);
      passes.push({ name: pass, patterns: fired.join(", "), snapshot: moments.length - 1 });
    },
  });

  const stored = stage === "traced" || stage === "optimized" ? bodyOf(stageText(traced, stage, options)) : undefined;
  const found = moments.findIndex(({ text }) => bodyOf(text) === stored);
  const opening = found < 0 ? moments.length - 1 : found;
  const drawings = await draw(moments, opening);
  return {
    name: traced.name,
    model: basename(model),
    target,
    source: sourceOf(model, sites.operations),
    passes,
    opening: passes.findIndex(({ snapshot }) => snapshot === opening),
    snapshots: moments.map(({ graph, text }, i) => ({
      text: text.trimEnd(),
      operations: allOperations(graph).length,
      sites: sitesOfRows(graph, text, sites),
      drawing: drawings.get(i),
    })),
    kernelSites: sites.inKernels(program.kernels),
    kernels: kernelsText(stageText(traced, "kernels", options), program),
    code: target === "webgpu" ? wgslText(program) : watText(program),
  };
}
