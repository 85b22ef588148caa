import { chromiumPath, gpuEnvironment } from "./gpu.js";

/**
 * WebGPU tests run on whatever adapter there is. TRACEFUSE_GPU=off leaves them out, and TRACEFUSE_GPU=required, which CI
 * sets, makes it a failure that they cannot run.
 */
export default function setup() {
  const wanted = process.env.TRACEFUSE_GPU;
  const environment = wanted === "off" ? undefined : gpuEnvironment();
  if (wanted === "required" && !(environment && chromiumPath))
    throw new Error("The tests need a WebGPU adapter and Chromium.");
  if (environment) Object.assign(process.env, environment, { TRACEFUSE_TEST_GPU: "1" });
  else console.warn("Skipping the WebGPU tests: there is no adapter. Installing Chromium provides a software one.");
}
