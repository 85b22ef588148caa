import { onnxSuite } from "./onnx.js";
import { recordedSuites } from "./recorded.js";

/**
 * Every suite. A suite is `{ name, path, load, passList? }`, where `load()` reads the file at `path` and gives its cases,
 * and the file `passList` names exactly the cases that pass on every target but WebGPU. A case is:
 * - `name`, and `hasGradients`;
 * - `check(prepare)`, which runs it through `prepare(f)` and rejects if the outcome is wrong;
 * - `beyondWebGpu`, if WebGPU does not promise the outcome: "float64" or "NaN or infinity";
 * - `disputed`, the reason why its expected value is wrong, if it is;
 * - `mayBeRefused`, if a coded error is no failure, and `beyondScope`, if one is even expected;
 * - `ops`, which a filter may name.
 */
export const suites = [...recordedSuites, onnxSuite];
