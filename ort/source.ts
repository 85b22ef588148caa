import type { InferenceSession } from "onnxruntime-common";
import { TracefuseError } from "../runtime/errors.ts";
import { inNode } from "../runtime/host.ts";
import type { ModelFile, ModelSource } from "./model-compiler.ts";

async function download(url: string): Promise<Blob> {
  try {
    const response = await fetch(url);
    if (response.ok) return await response.blob();
    throw new Error(`status ${response.status}`);
  } catch (cause) {
    throw new TracefuseError("load-failed", `Cannot fetch ${url}: ${(cause as Error).message}.`);
  }
}

function modelFile(given: unknown, what: string): ModelFile | Promise<ModelFile> {
  if (typeof given === "string" || given instanceof URL) {
    const location = String(given);
    return inNode() && !/^(?:https?|blob|data):/i.test(location) ? location : download(location);
  }
  if (given instanceof Blob) return given;
  if (ArrayBuffer.isView(given)) return new Uint8Array(given.buffer, given.byteOffset, given.byteLength);
  if ((given as ArrayBuffer | undefined)?.byteLength !== undefined) return new Uint8Array(given as ArrayBuffer);
  throw new TracefuseError("invalid-option", `${what} must be a path, a URL, a Blob or bytes.`);
}

/** The files that `create` was given, with those at URLs downloaded. */
export async function readSource(
  model: string | Uint8Array,
  externalData: InferenceSession.SessionOptions["externalData"] = [],
): Promise<ModelSource> {
  if (!Array.isArray(externalData)) throw new TracefuseError("invalid-option", "externalData must be an array.");
  const entries = externalData.map(async (entry) => {
    const { path, data } = typeof entry === "string" ? { path: entry, data: entry } : Object(entry);
    if (typeof path !== "string") {
      throw new TracefuseError("invalid-option", "An entry of externalData must be a path, a URL, or { path, data }.");
    }
    return [path, await modelFile(data, `The external data "${path}"`)] as const;
  });
  const [file, files] = await Promise.all([modelFile(model, "The model"), Promise.all(entries)]);
  return { model: file, externalData: Object.fromEntries(files) };
}
