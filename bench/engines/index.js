/**
 * An engine's module exports `programs`: under each workload's `program` key, a `Program` or a record of named
 * variants. A peer is represented by its fastest variant. A missing key shows as absent.
 *
 * @typedef {(data: Data, options: { tensors: boolean }) => Runner | Promise<Runner>} Program
 *
 * @typedef {object} Runner
 * @property {(inputs: Record<string, HostArray>) => Float32Array | Promise<Float32Array>} run  What is timed.
 * @property {(output: Float32Array) => Float32Array} [toReferenceLayout]  Applied only to check an output.
 *
 * @typedef {import("../workloads/index.js").Data} Data
 * @typedef {import("../workloads/index.js").HostArray} HostArray
 */

export const engines = [
  { name: "tracefuse", peer: false, load: () => import("./tracefuse.js") },
  { name: "onnxruntime", peer: true, load: () => import("./onnxruntime.js") },
  { name: "tfjs", peer: true, load: () => import("./tfjs.js") },
  { name: "jax-js", peer: true, load: () => import("./jax-js.js") },
];
