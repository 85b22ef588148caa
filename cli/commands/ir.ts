import type { Graph } from "../../compiler/ir/graph.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { type Stage, stageText } from "../../compiler/stages.ts";
import { PassChanges } from "../diff/changes.ts";
import { writeFiles } from "../files.ts";
import { compilerOptions, type ModelFlags } from "../flags.ts";
import { irFiles } from "../ir-files.ts";
import { loadFunction } from "../model/index.ts";
import { note, print, refuse } from "../report.ts";

export interface IrFlags extends ModelFlags {
  readonly stage?: Stage;
  readonly diff?: boolean;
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
  const { out, stage = flags.removeChecks ? "optimized" : "traced" } = flags;
  if (out === "") refuse("usage", "--out needs the name of a file.");
  if (flags.diff && flags.stage === "traced")
    refuse("usage", "No pass has run by --stage traced, so --diff has nothing to show.");
  const { graph } = await loadFunction(model, flags);
  const options = compilerOptions(flags);
  const text = (): string => (flags.diff ? diffText(graph, flags.stage, options) : stageText(graph, stage, options));
  if (options.dump && stage === "traced" && !flags.diff) followPasses(graph, undefined, options);
  if (out === undefined) return print(text());

  const stored = !flags.diff && (stage === "traced" || stage === "optimized");
  const files = stored ? irFiles(out, stage === "traced" ? graph : optimize(graph, options)) : new Map([[out, text()]]);
  writeFiles(files, model);
  for (const path of files.keys()) note(`wrote ${path}`);
}
