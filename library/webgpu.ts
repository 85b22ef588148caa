import { fail } from "../compiler/ir/location.ts";
import { Gpu, requestDevice } from "../runtime/gpu/device.ts";

let current: Gpu | undefined;
let requested: Promise<GPUDevice> | undefined;
const known = new WeakMap<GPUDevice, Gpu>();

/** Dawn aborts the process if this is collected while a device lives. */
let dawn: GPU | undefined;

async function loadDawn(flags: readonly string[]): Promise<GPU> {
  // Not a literal, so that bundlers leave it alone.
  const name = "webgpu";
  try {
    dawn ??= (await import(/* @vite-ignore */ /* webpackIgnore: true */ name)).create(flags) as GPU;
    return dawn;
  } catch (cause) {
    const missing = (cause as { code?: string }).code === "ERR_MODULE_NOT_FOUND";
    const fault = missing ? "is not installed" : `did not load (${(cause as Error).message})`;
    return fail(
      "no-webgpu",
      `In Node, WebGPU comes from the package "webgpu", which ${fault}. Run: npm install webgpu`,
    );
  }
}

/**
 * A new device of the host's best adapter. `dawnFlags` count only in Node, and only for the first device.
 * @internal
 */
export async function defaultDevice(
  features: readonly GPUFeatureName[] = [],
  dawnFlags: readonly string[] = [],
): Promise<GPUDevice> {
  const gpu = globalThis.navigator?.gpu ?? (globalThis.process?.versions?.node ? await loadDawn(dawnFlags) : undefined);
  return requestDevice(
    gpu,
    'It needs a GPU with its driver and, in a browser, a secure page. Or use the target "wasm".',
    features,
  );
}

/**
 * Makes WebGPU available, on `device` or else on the host's best adapter, and gives the device. Without an argument it
 * keeps the present device, unless that has been lost.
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
export const currentGpu = (): Gpu =>
  current ?? fail("no-webgpu", "WebGPU has not been started. Call await initWebGpu() first.");
