import * as ort from "../../dist/ort/index.js";
import { ortEngine } from "./ort-api.js";

// Every process starts cold, as the other engines do.
ort.env.tracefuse.cache = false;

export const { open, tensor, read, free } = ortEngine(ort, (model, { threads }) =>
  ort.InferenceSession.create(model, { executionProviders: ["wasm"], intraOpNumThreads: threads }),
);
