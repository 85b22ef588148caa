// Native ONNX Runtime gives the expected results. It is never timed.

import ort from "onnxruntime-node";
import { ortEngine } from "./ort-api.js";

export const { open, tensor, read, free } = ortEngine(ort, (file) =>
  ort.InferenceSession.create(file, {
    intraOpNumThreads: 1,
    logSeverityLevel: 3,
    // Without this, int8 products saturate on an x64 processor that has no VNNI.
    extra: { session: { x64quantprecision: "1" } },
  }),
);
