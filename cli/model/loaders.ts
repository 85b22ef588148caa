import { existsSync } from "node:fs";
import { extname } from "node:path";
import type { ImportedModel } from "../../formats/imported/model.ts";
import { refuse } from "../report.ts";

/** What the flags ask of a model from another framework. */
export interface ImportSelection {
  readonly signature?: string;
  readonly outputs?: readonly string[];
}

/** Reads a model of one format. Each imports its own code, so that no other model waits for it. */
export type Loader = (file: string, selection: ImportSelection) => Promise<ImportedModel>;

const tensorFlow: Loader = async (file, selection) =>
  (await import("../../formats/tensorflow/load.ts")).loadTensorFlow(file, selection);

export const onnx: Loader = async (file, { signature, outputs }) => {
  if (signature !== undefined) refuse("usage", `${file} has no function "${signature}". Its only one is run.`);
  return (await import("../../formats/onnx/file.ts")).loadOnnxFile(file, { outputs });
};

const LOADERS = new Map<string, Loader>([
  [".onnx", onnx],
  [".pb", tensorFlow],
]);

/** The loader of `file`, if it is a model from another framework. */
export function loaderOf(file: string): Loader | undefined {
  const isSavedModel = existsSync(`${file}/saved_model.pb`);
  return isSavedModel ? tensorFlow : LOADERS.get(extname(file).toLowerCase());
}
