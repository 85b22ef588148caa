import * as ort from "onnxruntime-web";
import { ortEngine } from "./ort-api.js";

// In a page, the server of `hosts/process.js` has the wasm files.
if (globalThis.location) ort.env.wasm.wasmPaths = `${location.origin}/onnxruntime-web/`;

export const { open, tensor, read, free } = ortEngine(ort, async (model, { threads }) => {
  ort.env.wasm.numThreads = threads;
  const bytes = typeof model === "string" ? (await import("node:fs")).readFileSync(model) : model;
  return ort.InferenceSession.create(bytes, { executionProviders: ["wasm"], logSeverityLevel: 3 });
});
