import { dataOf } from "../../library/core/tensor.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { ModelFlags } from "../flags.ts";
import { loaderOf } from "../model/formats.ts";
import { loadFunctions } from "../model/index.ts";
import { note } from "../report.ts";
import { type FunctionFacts, functionFacts } from "./model.ts";

const traced = async (file: string, flags: ModelFlags): Promise<FunctionFacts[]> =>
  (await loadFunctions(file, flags)).map(({ graph }) => functionFacts(graph));

/** The functions of a model. An imported one states its ports and weights, so it is traced only to count its ops. */
export async function functionsOf(file: string, flags: ModelFlags, countOps: boolean): Promise<FunctionFacts[]> {
  const load = loaderOf(file);
  if (!load) return traced(file, flags);
  const { inputs, outputs, weights } = await load(file, { signature: flags.function?.[0] });
  const named = Object.fromEntries(Object.entries(weights).map(([name, tensor]) => [name, dataOf(tensor)]));
  const stated = { name: "run", inputs, outputs, weights: named, ops: {} };
  try {
    return [countOps ? { ...(await traced(file, flags))[0], weights: named } : stated];
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.code === "usage") throw error;
    note(`note: the ops are not counted, since the model cannot be traced as it is. ${error.reason}`);
    return [stated];
  }
}
