import { initWebGpu } from "tracefuse";
import { passSettings } from "../../compiler/passes/pass.ts";
import { defaultDevice, hasGpu } from "./gpu.js";

passSettings.verify = true;

if (hasGpu) {
  globalThis.testDevice ??= await defaultDevice();
  await initWebGpu(globalThis.testDevice);
}
