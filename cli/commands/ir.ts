import { optimize } from "../../compiler/passes/pipeline.ts";
import { type Stage, stageText } from "../../compiler/stages.ts";
import { writeFiles } from "../files.ts";
import { compilerOptions, type ModelFlags } from "../flags.ts";
import { irFiles } from "../ir-files.ts";
import { loadFunction } from "../model/index.ts";
import { note, print, refuse } from "../report.ts";

export interface IrFlags extends ModelFlags {
  readonly stage?: Stage;
  readonly out?: string;
}

export async function ir(model: string, flags: IrFlags): Promise<void> {
  const { out, stage = flags.removeChecks ? "optimized" : "traced" } = flags;
  if (out === "") refuse("usage", "--out needs the name of a file.");
  const { graph } = await loadFunction(model, flags);
  const options = compilerOptions(flags);
  if (out === undefined) return print(stageText(graph, stage, options));

  const stored = stage === "traced" ? graph : stage === "optimized" ? optimize(graph, options) : undefined;
  const files = stored ? irFiles(out, stored) : new Map([[out, stageText(graph, stage, options)]]);
  writeFiles(files, model);
  for (const path of files.keys()) note(`wrote ${path}`);
}
