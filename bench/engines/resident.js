import { mapValues } from "../workloads/arrays.js";

/**
 * @typedef {object} GpuRunner
 * @property {(inputs: Record<string, HostArray>) => void | Promise<void>} run  Queues one call and does not wait for it.
 * @property {() => void} [flush]  Submits the work that the engine is holding back.
 * @property {() => Promise<void>} [tune]  Waits until the engine has chosen its kernels for the calls so far.
 * @property {() => Promise<Float32Array>} read  Downloads the result of the latest call.
 * @property {(output: Float32Array) => Float32Array} [toReferenceLayout]
 *
 * @typedef {import("../workloads/index.js").HostArray} HostArray
 */

/**
 * Uploads the inputs of all `calls` once, and returns a `GpuRunner` that hands them to `compute`. Each result stays on
 * the GPU until the next call frees it.
 */
export function residentRunner({ upload, read, free, flush, tune }, calls, compute) {
  const uploaded = new Map(calls.map((inputs) => [inputs, mapValues(inputs, upload)]));
  let latest;
  function keep(result) {
    latest = result;
  }
  return {
    run(inputs) {
      if (latest) free(latest);
      latest = undefined;
      const result = compute(uploaded.get(inputs));
      return result instanceof Promise ? result.then(keep) : keep(result);
    },
    flush,
    tune,
    read: () => read(latest),
  };
}
