import { recordedSuites } from "./recorded.js";

/**
 * Every suite. A suite is `{ name, path, load }`, where `load()` reads the file at `path` and gives its cases. A case is:
 * - `name`, and `hasGradients`;
 * - `check(prepare)`, which runs it through `prepare(f)` and rejects if the outcome is wrong;
 * - `beyondWebGpu`, if WebGPU does not promise the outcome: "float64" or "NaN or infinity".
 */
export const suites = [...recordedSuites];
