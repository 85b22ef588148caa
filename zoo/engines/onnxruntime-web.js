import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-web";
import { ortEngine } from "./ort-api.js";

export const { open, tensor, read, free } = ortEngine(ort, (file, { threads }) => {
  ort.env.wasm.numThreads = threads;
  return ort.InferenceSession.create(readFileSync(file), { executionProviders: ["wasm"], logSeverityLevel: 3 });
});
