// ONNX Runtime's native build, which has wider vectors than wasm: the ceiling of the wasm suite, and no peer.

import ort from "onnxruntime-node";
import { sessionPrograms } from "../onnxruntime/sessions.js";

const openSession = (bytes, { threads = 1 } = {}) =>
  ort.InferenceSession.create(bytes, {
    logSeverityLevel: 3,
    executionProviders: ["cpu"],
    graphOptimizationLevel: "all",
    intraOpNumThreads: threads,
    extra: {
      session: {
        // Or its threads would spin on into the next engine's turn.
        force_spinning_stop: "1",
        // Or sums of int8 products would saturate on a processor without VNNI, and fail the check.
        x64quantprecision: "1",
      },
    },
  });

export const { programs } = sessionPrograms(ort, openSession);
