import { fail } from "../../compiler/ir/location.ts";
import { checkOptions, describe, isPlainObject } from "../../library/core/arguments.ts";
import { checkOutputs, type ImportedModel } from "../imported/model.ts";
import { type ExternalFiles, noExternalFiles } from "./external.ts";
import { openOnnx } from "./model.ts";

/** The options of `loadOnnx`. */
export interface OnnxOptions {
  /** The tensors of the graph to compute, in place of its outputs. */
  readonly outputs?: readonly string[];
  /** The contents of the files that hold the model's weights, by the paths that the model gives. */
  readonly externalData?: Readonly<Record<string, Uint8Array | ArrayBuffer>>;
}

function toBytes(given: unknown, what: string): Uint8Array {
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  if (given instanceof ArrayBuffer) return new Uint8Array(given);
  const advice = typeof given === "string" ? " To read a path, use loadOnnxFile of tracefuse/node." : "";
  return fail(
    "invalid-argument",
    `${what} must be a Uint8Array or an ArrayBuffer, but is ${describe(given)}.${advice}`,
  );
}

function suppliedFiles(supplied: OnnxOptions["externalData"] = {}): ExternalFiles {
  if (!isPlainObject(supplied)) fail("invalid-option", "The option externalData must be an object of bytes, by path.");
  const plain = (path: string): string => path.replace(/^(?:\.\/)+/, "");
  const files = new Map(Object.entries(supplied).map(([path, data]) => [plain(path), data]));
  return (location, subject) => {
    if (!files.has(plain(location))) return noExternalFiles(location, subject);
    const bytes = toBytes(files.get(plain(location)), `The external data "${location}"`);
    return { length: bytes.length, subarray: (begin, end) => bytes.slice(begin, end) };
  };
}

/** Reads an ONNX model as a function that can be traced. */
export function loadOnnx(bytes: Uint8Array | ArrayBuffer, options?: OnnxOptions): ImportedModel {
  const { outputs, externalData } = checkOptions("loadOnnx", options, ["outputs", "externalData"]);
  checkOutputs("loadOnnx", outputs);
  const file = openOnnx(toBytes(bytes, "The model for loadOnnx"), "The model", suppliedFiles(externalData), outputs);
  file.checkOps();
  return file.model();
}
