/**
 * An engine has a module for each target, which exports `programs`: under each workload's `program` key, a `Program`
 * or a record of named variants. A peer is represented by its fastest variant. A missing key shows as absent.
 * On WebGPU a program gives a `GpuRunner` (see `resident.js`) in place of a `Runner`.
 *
 * @typedef {(data: Data, options: { tensors: boolean, threads: number }) => Runner | Promise<Runner>} Program
 *
 * @typedef {object} Runner
 * @property {(inputs: Record<string, HostArray>) => Float32Array | Promise<Float32Array>} run  What is timed.
 * @property {(output: Float32Array) => Float32Array} [toReferenceLayout]  Applied only to check an output.
 * @property {(expected: number[]) => number[]} [partOfReference]  For a baseline that computes only part of the output.
 *
 * @typedef {import("../workloads/index.js").Data} Data
 * @typedef {import("../workloads/index.js").HostArray} HostArray
 */

const engine = (name, role, targets = ["wasm", "webgpu"]) => ({
  name,
  role,
  targets,
  load: (target) => import(`./${name}/${target}.js`),
});

export const engines = [
  engine("tracefuse", "subject"),
  engine("onnxruntime", "peer"),
  engine("tfjs", "peer"),
  engine("jax-js", "peer"),
  engine("native", "ceiling", ["wasm"]),
  engine("javascript", "baseline", ["wasm"]),
  // In place of each thread, a process of tracefuse with one.
  { ...engine("tracefuse", "baseline", ["wasm"]), name: "processes", separate: true },
];
