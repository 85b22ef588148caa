import { initWebGpu, jit } from "tracefuse";
import { gpuEnvironment } from "../test/support/gpu.js";

export const TARGETS = ["eager", "interpreter", "wasm", "webgpu", "ort"];

/** Starts WebGPU on a real adapter, or else on Chromium's software one. False if there is neither. */
async function startGpu() {
  const environment = gpuEnvironment();
  if (!environment) return false;
  Object.assign(process.env, environment);
  await initWebGpu();
  return true;
}

/** `{ name, prepare }` for each of the targets that were asked for, or else for the usual ones that can run here. */
export async function startTargets(asked) {
  let names = asked ?? ["eager", "wasm", "webgpu"];
  if (names.includes("webgpu") && !(await startGpu())) {
    const reason = "There is no WebGPU adapter. Installing Chromium provides a software one.";
    if (asked) throw new Error(reason);
    console.error(`Leaving out webgpu. ${reason}`);
    names = names.filter((name) => name !== "webgpu");
  }
  return names.map((name) => ({ name, prepare: (f) => (name === "eager" ? f : jit(f, { target: name })) }));
}
