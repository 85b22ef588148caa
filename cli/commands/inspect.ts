import { openFile } from "../../formats/bytes/disk.ts";
import { WEIGHTS_HEADER_BYTES } from "../../runtime/artefact/assets.ts";
import { openArrays } from "../arrays/open.ts";
import { formatBytes } from "../display/text.ts";
import { isWeightsFile } from "../files/artefact-parts.ts";
import { readText } from "../files/read.ts";
import type { ModelFlags } from "../flags/model.ts";
import { formatTensors, summarizeTensor } from "../inspect/listing.ts";
import { type FunctionSummary, formatFunction, functionJson, summarizeFunction, weightsOf } from "../inspect/model.ts";
import { showTensor } from "../inspect/tensor.ts";
import { loaderOf } from "../model/loaders.ts";
import { print, refuse } from "../report.ts";

export interface InspectFlags extends Pick<ModelFlags, "function" | "spec"> {
  readonly tensor?: string;
  readonly json?: boolean;
}

const isModel = (file: string): boolean => /\.(?:ir|m?[jt]s)$/i.test(file) || loaderOf(file) !== undefined;

/** IR text is listed without the compiler, which is slow to load. */
async function functionsIn(file: string, flags: InspectFlags): Promise<FunctionSummary[]> {
  if (/\.ir$/i.test(file))
    return [summarizeFunction((await import("../files/ir.ts")).readIrFiles(file, readText(file)))];
  return (await import("../inspect/functions.ts")).functionsOf(file, flags, flags.tensor === undefined);
}

async function inspectModel(file: string, flags: InspectFlags): Promise<string> {
  const functions = await functionsIn(file, flags);
  if (flags.tensor !== undefined) return showTensor(weightsOf(file, functions), flags.tensor, flags.json === true);
  if (flags.json) return JSON.stringify({ format: "model", functions: functions.map(functionJson) });
  return functions.map(formatFunction).join("\n\n");
}

/** An artefact's weights are packed for its kernels, and have neither names nor shapes. */
function inspectPackedWeights(file: string, { tensor, json }: InspectFlags): string {
  const contents = openFile(file);
  const header = Buffer.from(contents.subarray(0, WEIGHTS_HEADER_BYTES));
  if (header.length < WEIGHTS_HEADER_BYTES || !isWeightsFile(header)) {
    refuse("invalid-file", `${file} is not the weights file of an artefact.`);
  }
  if (tensor !== undefined) refuse("usage", `${file} holds weights without their names. Inspect the model instead.`);
  const bytes = contents.length - WEIGHTS_HEADER_BYTES;
  const stamp = header.readUInt32LE(4).toString(16).padStart(8, "0");
  if (json) return JSON.stringify({ format: "artefact weights", bytes, stamp });
  return `${file}: ${formatBytes(bytes)} of weights, packed for the artefact with the stamp ${stamp}`;
}

async function inspectArrays(file: string, { tensor, json = false }: InspectFlags): Promise<string> {
  const arrays = await openArrays(file);
  if (tensor !== undefined) return showTensor(arrays, tensor, json);
  const { format, entries } = arrays;
  const tensors = [...entries].map(([name, type]) => summarizeTensor(name, type));
  return json ? JSON.stringify({ format, tensors }) : formatTensors(`${file}: ${format},`, tensors).join("\n");
}

export async function inspect(file: string, flags: InspectFlags): Promise<void> {
  if (isModel(file)) print(await inspectModel(file, flags));
  else if (file.endsWith(".weights.bin")) print(inspectPackedWeights(file, flags));
  else print(await inspectArrays(file, flags));
}
