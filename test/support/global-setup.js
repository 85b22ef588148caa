import { chromiumPath, gpuEnvironment } from "./gpu.js";

/**
 * The WebGPU tests run on whatever adapter there is. TRACEFUSE_GPU=off leaves them out. TRACEFUSE_GPU=required, which CI
 * sets, runs every op test on WebGPU too, and fails if it cannot.
 */
export default function setup() {
  // No test, and no process that one starts, may write to the user's cache.
  process.env.TRACEFUSE_CACHE = "false";
  const wanted = process.env.TRACEFUSE_GPU;
  const environment = wanted === "off" ? undefined : gpuEnvironment();
  if (wanted === "required" && !(environment && chromiumPath))
    throw new Error("The tests need a WebGPU adapter and Chromium.");
  if (environment) Object.assign(process.env, environment, { TRACEFUSE_TEST_GPU: "1" });
  if (wanted === "off") console.warn("Skipping the WebGPU tests, as TRACEFUSE_GPU asks.");
  else if (!environment)
    console.warn("Skipping the WebGPU tests: there is no adapter. Installing Chromium provides a software one.");
  else if (wanted !== "required") console.warn("Skipping the op tests on WebGPU. TRACEFUSE_GPU=required runs them.");
}
