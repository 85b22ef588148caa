import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import type { Graph } from "../../compiler/ir/graph.ts";
import { parseGraph } from "../../compiler/ir/text/parser.ts";
import { formatShape, sameType, sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { dialect } from "../../compiler/ops/index.ts";
import { formatSafetensors, parseSafetensors, type Safetensors } from "../../formats/arrays/safetensors.ts";
import { readBytes } from "../../formats/bytes/disk.ts";
import { encodeElements, type FileArray } from "../../formats/bytes/elements.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { note, refuse } from "../report.ts";
import type { OutputRecognizer } from "./write.ts";

// NAME.ir refers to its large constants by name, and NAME.safetensors holds their values. Every graph names them
// weights.0, weights.1 and so on, so the wrong weights file could load without an error. To prevent that, both files
// carry a hash of the weights: the text in a final comment, and the weights in their metadata. The text may be edited.

const STAMP_KEY = "tracefuse-ir-weights";
const STAMP_LINE = /^\/\/ weights ([0-9a-f]{16})\s*$/m;

const weightsPath = (irPath: string): string => `${irPath.replace(/\.ir$/i, "")}.safetensors`;

function stampOf(weights: ReadonlyMap<string, FileArray>): string {
  const hash = createHash("sha256");
  for (const [name, array] of weights)
    hash.update(`${name} ${array.dtype} ${array.shape};`).update(encodeElements(array));
  return hash.digest("hex").slice(0, 16);
}

/** Whether `file` was written beside IR text, as opposed to being the user's own weights. */
export const isIrWeights: OutputRecognizer = (file, path) =>
  parseSafetensors(file, path).metadata[STAMP_KEY] !== undefined;

/** The files that store `graph`: its text at `out`, and its weights beside that if it has any. */
export function irFiles(out: string, graph: Graph): Map<string, string | Uint8Array> {
  const weights = new Map(Object.entries(graph.weights));
  if (weights.size === 0) return new Map([[out, String(graph)]]);
  const stamp = stampOf(weights);
  return new Map<string, string | Uint8Array>([
    [out, `${graph}// weights ${stamp}\n`],
    [weightsPath(out), formatSafetensors(weights, { [STAMP_KEY]: stamp })],
  ]);
}

function weightsBeside(file: string, text: string): Safetensors {
  const path = weightsPath(file);
  const advice = "Keep the two files together, or write both again with --out.";
  if (!existsSync(path))
    refuse("file-not-found", `${file} needs the weights in ${path}, which does not exist. ${advice}`);
  const weights = parseSafetensors(readBytes(path), path);
  const wanted = STAMP_LINE.exec(text)?.[1];
  const found = weights.metadata[STAMP_KEY];
  if (wanted === found) return weights;
  if (wanted && found) {
    const override = `To pair them anyway, delete the line "// weights ${wanted}".`;
    refuse("invalid-file", `${path} holds the weights of other IR text than ${file}. ${advice} ${override}`);
  }
  note(`note: the weights come from ${path}, which was not written together with ${file}.`);
  return weights;
}

/** Parses `text`, which was read from `file`, and loads the weights beside that file. */
export function readIrFiles(file: string, text: string): Graph {
  let weights: Safetensors | undefined;
  const loaded = new Map<string, FileArray>();
  // One weight may be used in several shapes, of which the file has one.
  const uses = new Map<string, TensorType[]>();
  const mismatch = (name: string, wanted: TensorType): never => {
    const found = loaded.get(name) as FileArray;
    const needs = wanted.dtype + formatShape(wanted.shape);
    const holds = found.dtype + formatShape(found.shape);
    const code = wanted.dtype === found.dtype ? "shape-mismatch" : "dtype-mismatch";
    return refuse(code, `${file} needs the weight "${name}" as ${needs}, but ${weightsPath(file)} has it as ${holds}.`);
  };
  const weight = (name: string, type: TensorType): TensorData => {
    weights ??= weightsBeside(file, text);
    const array = loaded.get(name) ?? weights.read(name);
    if (!array) return refuse("invalid-file", `${file} needs the weight "${name}", which ${weightsPath(file)} lacks.`);
    loaded.set(name, array);
    uses.set(name, [...(uses.get(name) ?? []), type]);
    const data = array as TensorData;
    return data.dtype === type.dtype && sizeOf(data) === sizeOf(type) ? data : mismatch(name, type);
  };
  const graph = parseGraph(text, { dialect, file, weight });
  for (const [name, types] of uses) {
    if (!types.some((type) => sameType(type, loaded.get(name) as TensorData))) mismatch(name, types[0]);
  }
  return graph;
}
