import type { ImportedModel } from "../../formats/imported/model.ts";
import { dataOf } from "../../library/core/tensor.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { escapeControls } from "../display/text.ts";
import type { ModelFlags } from "../flags/model.ts";
import { loadFunctions } from "../model/index.ts";
import { loaderOf, onnx } from "../model/loaders.ts";
import { note } from "../report.ts";
import { type FunctionSummary, summarizeFunction, tally } from "./model.ts";

const traced = async (file: string, flags: ModelFlags): Promise<FunctionSummary[]> =>
  (await loadFunctions(file, flags)).map(({ graph }) => summarizeFunction(graph));

function summarizeImported({ inputs, outputs, weights }: ImportedModel): FunctionSummary {
  const named = Object.fromEntries(Object.entries(weights).map(([name, tensor]) => [name, dataOf(tensor)]));
  return { name: "run", inputs, outputs, weights: named, ops: {} };
}

/** An ONNX model is listed with its own ops, even if some are missing. It is traced only to apply flags to its ports. */
async function summarizeOnnx(file: string, flags: ModelFlags): Promise<FunctionSummary> {
  const { withOnnxFile } = await import("../../formats/onnx/file.ts");
  const stated = withOnnxFile(file, undefined, (opened) => {
    try {
      opened.checkOps();
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
      note(`note: ${escapeControls(error.reason)}`);
    }
    return { ...summarizeImported(opened.model()), ops: tally(opened.ops()) };
  });
  if (!(flags.spec || flags.function)) return stated;
  const [{ inputs, outputs }] = await traced(file, flags);
  return { ...stated, inputs, outputs };
}

/** The functions of a model. An imported one states its ports and weights, so it is traced only to count its ops. */
export async function functionsOf(file: string, flags: ModelFlags, countOps: boolean): Promise<FunctionSummary[]> {
  const load = loaderOf(file);
  if (!load) return traced(file, flags);
  if (load === onnx) return [await summarizeOnnx(file, flags)];
  const stated = summarizeImported(await load(file, { signature: flags.function?.[0] }));
  try {
    return [countOps ? { ...(await traced(file, flags))[0], weights: stated.weights } : stated];
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.code === "usage") throw error;
    note(`note: the ops are not counted, since the model cannot be traced as it is. ${error.reason}`);
    return [stated];
  }
}
