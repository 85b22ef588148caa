import * as ort from "../../dist/ort/index.js";
import { ortEngine } from "./ort-api.js";

// Every process starts cold, as the other engines do.
ort.env.tracefuse.cache = false;

export const { open, tensor, read, free } = ortEngine(ort, (file, { threads }) =>
  ort.InferenceSession.create(file, { executionProviders: ["wasm"], intraOpNumThreads: threads }),
);
