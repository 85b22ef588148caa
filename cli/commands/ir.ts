import "../../compiler/codegen-wasm/binaryen/load.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import type { CompilerOptions, Target } from "../../compiler/options.ts";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { type DumpStage, stageText } from "../../compiler/stages.ts";
import { PassChanges } from "../diff/changes.ts";
import { irFiles, isIrWeights } from "../files/ir.ts";
import { writeOutput } from "../files/write.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import { loadGraph } from "../model/index.ts";
import { print, refuse } from "../report.ts";

export interface IrFlags extends ModelFlags {
  readonly stage?: DumpStage;
  readonly diff?: boolean;
  readonly format?: "text" | "dot" | "html";
  readonly out?: string;
}

const TARGET_OF_STAGE: Partial<Record<DumpStage, Target>> = { wat: "wasm", wgsl: "webgpu" };

/** Runs the passes that lead to `stage`, or all of them, only so that `options.dump` is called after each. */
function runForDump(graph: Graph, stage: DumpStage | undefined, options: CompilerOptions): void {
  if (stage === "optimized") optimize(graph, options);
  else programOf(graph, { ...options, target: (stage && TARGET_OF_STAGE[stage]) ?? options.target });
}

function diffText(graph: Graph, stage: DumpStage | undefined, options: CompilerOptions): string {
  const changes = new PassChanges(options.dump);
  runForDump(graph, stage, { ...options, dump: changes.record });
  return `${changes.text}\n`;
}

export async function ir(model: string, flags: IrFlags): Promise<void> {
  const { out, format = "text", stage = flags.removeChecks ? "optimized" : "traced" } = flags;
  if (out === "") refuse("usage", "--out needs the name of a file.");
  if (flags.diff && flags.stage === "traced")
    refuse("usage", "No pass has run by --stage traced, so --diff has nothing to show.");
  if (flags.diff && format !== "text") refuse("usage", `--diff gives text, and cannot go with --format ${format}.`);
  const graph = await loadGraph(model, flags);
  const options = compilerOptions(flags);
  const emit = (text: string): void => (out === undefined ? print(text) : writeOutput(new Map([[out, text]]), out));

  if (flags.diff) return emit(diffText(graph, flags.stage, options));
  // No pass runs on the way to the traced stage, unless it is for the HTML viewer.
  if (options.dump && stage === "traced" && format !== "html") runForDump(graph, undefined, options);
  if (format !== "text") {
    const { render } = await import("../viewer/index.ts");
    return emit(await render(format, model, graph, stage, options));
  }
  const isIr = stage === "traced" || stage === "optimized";
  if (out === undefined || !isIr) return emit(stageText(graph, stage, options));
  writeOutput(irFiles(out, stage === "traced" ? graph : optimize(graph, options)), out, isIrWeights);
}
