import { basename } from "node:path";
import type { Graph } from "../../compiler/ir/graph.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import type { PassDump } from "../../compiler/passes/pass.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { type DumpStage, stageText } from "../../compiler/stages.ts";
import { kernelsText, watText, wgslText } from "./code.ts";
import type { Drawing, ViewerData } from "./data.ts";
import { diagramOf } from "./diagram.ts";
import { createLayout } from "./layout.ts";
import { firstRow, sitesOfRows } from "./rows.ts";
import { Sites } from "./sites.ts";
import { sourceOf } from "./source.ts";

/** How many nodes are laid out, over all the passes. It bounds the time taken and the size of the page. */
const NODE_BUDGET = 24_000;

/** The dumps of one compilation. A pass that changed nothing shares the dump of the one before. */
class PassLog {
  readonly dumps: PassDump[] = [];
  readonly passes: ViewerData["passes"][number][] = [];

  record(dump: PassDump): void {
    const previous = this.dumps.at(-1);
    if (!previous || bodyOf(dump.text) !== bodyOf(previous.text)) this.dumps.push(dump);
    const fired = Object.entries(dump.patterns).map(([name, count]) => `${name} ×${count}`);
    this.passes.push({ name: dump.pass, patterns: fired.join(", "), snapshot: this.dumps.length - 1 });
  }
}

/** IR text without its first two lines, where the mark `optimized` comes and goes. */
const bodyOf = (text: string): string => text.replace(/^.*\n.*\n/, "");

/** The index of the dump that shows `stage`. Any stage after `optimized` opens at the last. */
function openingDump(dumps: readonly PassDump[], traced: Graph, stage: DumpStage, options: CompilerOptions): number {
  if (stage === "traced") return 0;
  const body = stage === "optimized" ? bodyOf(stageText(traced, stage, options)) : undefined;
  const found = dumps.findIndex(({ text }) => bodyOf(text) === body);
  return found < 0 ? dumps.length - 1 : found;
}

/** Lays out the `opening` dump, then the first and the last, and then the others while the budget lasts. */
async function draw(dumps: readonly PassDump[], opening: number): Promise<Map<number, Drawing>> {
  const layOut = await createLayout();
  const drawings = new Map<number, Drawing>();
  let budget = NODE_BUDGET;
  for (const i of new Set([opening, 0, dumps.length - 1, ...dumps.keys()])) {
    const { graph, text } = dumps[i];
    const diagram = diagramOf(graph, firstRow(graph, text));
    if (i !== opening && diagram.length > budget) continue;
    budget -= diagram.length;
    drawings.set(i, layOut(diagram));
  }
  return drawings;
}

/** Compiles `traced`, and gathers all that the page shows. The page opens at `stage`. */
export async function collect(
  model: string,
  traced: Graph,
  stage: DumpStage,
  given: CompilerOptions,
): Promise<ViewerData> {
  const target = stage === "wgsl" || (stage !== "wat" && given.target === "webgpu") ? "webgpu" : "wasm";
  const options: CompilerOptions = { ...given, target, dump: undefined };
  const sites = new Sites(traced);
  const log = new PassLog();
  const program = programOf(sites.graph, {
    ...options,
    dump: (dump) => {
      given.dump?.(dump);
      log.record(dump);
    },
  });

  const opening = openingDump(log.dumps, traced, stage, options);
  const drawings = await draw(log.dumps, opening);
  return {
    name: traced.name,
    model: basename(model),
    target,
    source: sourceOf(model, sites.operations),
    passes: log.passes,
    opening: log.passes.findIndex(({ snapshot }) => snapshot === opening),
    snapshots: log.dumps.map(({ graph, text }, i) => ({
      text: text.trimEnd(),
      operations: allOperations(graph).length,
      sites: sitesOfRows(graph, text, sites),
      drawing: drawings.get(i),
    })),
    kernelSites: sites.inKernels(program.kernels),
    kernels: kernelsText(program, target),
    code: target === "webgpu" ? wgslText(program) : watText(program),
  };
}
