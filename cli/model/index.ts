// Loads the model that a command names (a module, an imported graph or IR text), and traces its functions.

import "../../library/install.ts";

import { extname } from "node:path";
import type { ModelFunction } from "../../compiler/artefact/index.ts";
import { type Graph, namedSizesOf } from "../../compiler/ir/graph.ts";
import { readBytes } from "../../formats/bytes/disk.ts";
import { ConstantBindings } from "../constants/bindings.ts";
import { substituteConstants } from "../constants/substitute.ts";
import { readIrFiles } from "../files/ir.ts";
import { readText } from "../files/read.ts";
import type { ModelFlags } from "../flags/model.ts";
import { refuse } from "../report.ts";
import type { InputType } from "./declaration.ts";
import { loaderOf } from "./loaders.ts";
import { checkDims, type ModelRequest, selectFunctions } from "./request.ts";

export type { ModelFunction };

const MODULE_EXTENSIONS = [".ts", ".mts", ".js", ".mjs"];

function readGraph(file: string, text: string, request: ModelRequest): ModelFunction {
  if (request.specs.size > 0) refuse("usage", `--spec does not apply to ${file}: IR text states its own types.`);
  const graph = readIrFiles(file, text);
  selectFunctions(file, [graph.name], request);
  checkDims(file, namedSizesOf(graph), request);
  const bound = substituteConstants(graph, request.fixed, request.dims);
  request.fixed.checkUsed(file);
  return { graph: bound };
}

async function load(file: string, flags: ModelFlags, rest: Pick<ModelRequest, "single" | "examples">) {
  const fixed = await ConstantBindings.open(flags);
  const request = {
    fixed,
    names: flags.function,
    dims: flags.dim ?? new Map(),
    specs: flags.spec ?? new Map(),
    ...rest,
  };
  const loader = loaderOf(file);
  if (loader) {
    const { traceImported } = await import("./imported.ts");
    return [await traceImported(file, loader, { ...request, outputs: flags.output })];
  }
  if (flags.output) refuse("usage", `--output picks tensors of an imported graph, which ${file} is not.`);
  const extension = extname(file);
  // Node and TypeScript know their extensions in lower case only.
  const isText = extension.toLowerCase() === ".ir";
  if (!isText && !MODULE_EXTENSIONS.includes(extension)) {
    // This throws if the file is missing or is a folder, which is a more useful error than the one below.
    readBytes(file);
    const known = `a module (${MODULE_EXTENSIONS.join(", ")}), an ONNX model (.onnx), a TensorFlow graph (.pb, or the folder of a SavedModel) or IR text (.ir)`;
    const found = extension ? `the unknown extension ${extension}` : "no extension";
    refuse("invalid-model", `${file} has ${found}. A model is ${known}.`);
  }
  const text = readText(file);
  if (text.trim() === "") refuse("invalid-model", `${file} is empty.`);
  if (isText) return [readGraph(file, text, request)];
  // Only a module needs ts-morph, which is slow to load.
  return (await import("./module/trace.ts")).traceModule(file, request);
}

/** The traced functions of a model: those that `--function` names, or else all. */
export const loadFunctions = (file: string, flags: ModelFlags): Promise<ModelFunction[]> =>
  load(file, flags, { single: false });

/** The one function that a command works on. `examples` are the types of the inputs that it will be run on. */
export async function loadFunction(file: string, flags: ModelFlags, examples?: ReadonlyMap<string, InputType>) {
  const [only]: ModelFunction[] = await load(file, flags, { single: true, examples });
  return only;
}

/** The graph of the one function that a command works on, in the form that serves every input size. */
export async function loadGraph(file: string, flags: ModelFlags): Promise<Graph> {
  const { graph, variants } = await loadFunction(file, flags);
  return variants?.standalone() ?? graph;
}
