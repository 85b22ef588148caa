import { type Stage, stageText } from "../../compiler/stages.ts";
import { writeFiles } from "../files.ts";
import { compilerOptions, type ModelFlags } from "../flags.ts";
import { loadFunction } from "../model/index.ts";
import { note, print, refuse } from "../report.ts";

export interface IrFlags extends ModelFlags {
  readonly stage?: Stage;
  readonly out?: string;
}

// Looked for in the text, since folding can make a large constant that the traced graph does not have.
const NAMED_CONSTANT = /^ *%\S+ = (?:const|arith\.constant) @/m;

export async function ir(model: string, flags: IrFlags): Promise<void> {
  const { out, stage = flags.removeChecks ? "optimized" : "traced" } = flags;
  if (out === "") refuse("usage", "--out needs the name of a file.");
  const { graph } = await loadFunction(model, flags);
  const text = stageText(graph, stage, compilerOptions(flags));
  if (out === undefined) return print(text);

  if ((stage === "traced" || stage === "optimized") && NAMED_CONSTANT.test(text)) {
    const cause = `${graph.name} holds weights that IR text gives only by name, so ${out} could not be read back`;
    refuse("unsupported", `${cause}. Leave out --out to print the text, or make the weights parameters.`);
  }
  writeFiles(new Map([[out, text]]), model);
  note(`wrote ${out}`);
}
