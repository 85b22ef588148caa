import type { Env } from "onnxruntime-common";
import { defaultDevice, deviceOf } from "../../runtime/gpu/default-device.ts";

// The device that all sessions share, so that a tensor on the GPU can pass from one to another.

let shared: Promise<GPUDevice> | undefined;

/** The devices that were made here, and have been lost. */
const lost = new WeakSet<GPUDevice>();

async function newDevice(adapter: GPUAdapter | undefined): Promise<GPUDevice> {
  const device = await (adapter ? deviceOf(adapter) : defaultDevice());
  device.lost.then(() => {
    lost.add(device);
    shared = undefined;
  });
  return device;
}

/**
 * Returns `env.webgpu.device`. If the program has not set it, or it has been lost, this creates a device and sets it.
 */
export async function sharedDevice({ webgpu }: Env): Promise<GPUDevice> {
  const given = (await webgpu.device) as GPUDevice | undefined;
  if (given && !lost.has(given)) return given;
  shared ??= newDevice(given ? undefined : (webgpu.adapter as GPUAdapter | undefined)).catch((error) => {
    shared = undefined;
    throw error;
  });
  const device = await shared;
  // ONNX Runtime may share this `env`, and makes the property read-only.
  Reflect.set(webgpu, "device", device);
  return device;
}
