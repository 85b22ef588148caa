import "../../compiler/codegen-wasm/binaryen/load.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { type Stage, stageText } from "../../compiler/stages.ts";
import { PassChanges } from "../diff/changes.ts";
import { irFiles, isIrWeights } from "../files/ir.ts";
import { writeFiles } from "../files/write.ts";
import { compilerOptions, type ModelFlags } from "../flags/model.ts";
import { loadFunction } from "../model/index.ts";
import { note, print, refuse } from "../report.ts";

export interface IrFlags extends ModelFlags {
  readonly stage?: Stage;
  readonly diff?: boolean;
  readonly format?: "text" | "dot" | "html";
  readonly out?: string;
}

/** Runs the passes for the sake of `options.dump`: those that lead to `stage`, or else all. */
function followPasses(graph: Graph, stage: Stage | undefined, options: CompilerOptions): void {
  if (stage === "optimized") optimize(graph, options);
  else
    programOf(graph, { ...options, target: stage === "wgsl" ? "webgpu" : stage === "wat" ? "wasm" : options.target });
}

function diffText(graph: Graph, stage: Stage | undefined, options: CompilerOptions): string {
  const changes = new PassChanges(options.dump);
  followPasses(graph, stage, { ...options, dump: changes.record });
  return `${changes.text}\n`;
}

export async function ir(model: string, flags: IrFlags): Promise<void> {
  const { out, format = "text", stage = flags.removeChecks ? "optimized" : "traced" } = flags;
  if (out === "") refuse("usage", "--out needs the name of a file.");
  if (flags.diff && flags.stage === "traced")
    refuse("usage", "No pass has run by --stage traced, so --diff has nothing to show.");
  if (flags.diff && format !== "text") refuse("usage", `--diff gives text, and cannot go with --format ${format}.`);
  const loaded = await loadFunction(model, flags);
  const graph = loaded.variants?.standalone() ?? loaded.graph;
  const options = compilerOptions(flags);
  const drawn =
    format !== "text" && (await (await import("../viewer/index.ts")).render(format, model, graph, stage, options));
  const text = (): string =>
    drawn || (flags.diff ? diffText(graph, flags.stage, options) : stageText(graph, stage, options));
  if (options.dump && stage === "traced" && !flags.diff && format !== "html") followPasses(graph, undefined, options);
  if (out === undefined) return print(text());

  const stored = !drawn && !flags.diff && (stage === "traced" || stage === "optimized");
  const files = stored ? irFiles(out, stage === "traced" ? graph : optimize(graph, options)) : new Map([[out, text()]]);
  writeFiles(files, { named: out, isOwn: isIrWeights });
  for (const path of files.keys()) note(`wrote ${path}`);
}
