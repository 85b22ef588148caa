import { readCases } from "../recorded-calls.js";
import { referencePath } from "../shared.js";

/** Calls recorded from JAX and TensorFlow. */
export const recordedSuites = ["jax-cases.json", "edge-cases.json", "tf-ops.json"].map((name) => {
  const path = referencePath(name);
  return { name, path, load: () => readCases(path) };
});
