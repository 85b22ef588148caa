import { fail } from "../compiler/ir/location.ts";
import { defaultDevice } from "../runtime/gpu/default-device.ts";
import { Gpu } from "../runtime/gpu/device.ts";

let current: Gpu | undefined;
let requested: Promise<GPUDevice> | undefined;
const known = new WeakMap<GPUDevice, Gpu>();

/**
 * Starts WebGPU on `device`, or on the host's best adapter, and returns the device. Without an argument it keeps the
 * current device, unless that has been lost.
 */
export async function initWebGpu(device?: GPUDevice): Promise<GPUDevice> {
  if (device === undefined && current && !current.lost) return current.device;
  if (device === undefined) {
    requested ??= defaultDevice().finally(() => {
      requested = undefined;
    });
  }
  const chosen = device === undefined ? await (requested as Promise<GPUDevice>) : device;
  current = known.get(chosen) ?? new Gpu(chosen);
  known.set(chosen, current);
  return chosen;
}

/** @internal */
export const startedGpu = (): Gpu | undefined => current;

/** @internal */
export const currentGpu = (): Gpu =>
  current ?? fail("no-webgpu", "WebGPU has not been started. Call await initWebGpu() first.");
