import { TracefuseError } from "../errors.ts";
import { inNode } from "../host.ts";
import { WANTED_FEATURES, WANTED_LIMITS } from "./capabilities.ts";
import { requestAdapter, requestDevice } from "./device.ts";

/** Dawn aborts the process if this object is garbage collected while a device is alive. */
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
    throw new TracefuseError(
      "no-webgpu",
      `In Node, WebGPU comes from the package "webgpu", which ${fault}. Run: npm install webgpu`,
    );
  }
}

const ADVICE = 'It needs a GPU with its driver and, in a browser, a secure page. Or use the target "wasm".';

/** Requests a device with `features`, and with every feature and limit of `adapter` that kernels can use. */
export const deviceOf = (adapter: GPUAdapter, features: readonly GPUFeatureName[] = []): Promise<GPUDevice> =>
  requestDevice(
    adapter,
    ADVICE,
    [...WANTED_FEATURES, ...features].filter((feature) => adapter.features.has(feature)),
    Object.fromEntries(WANTED_LIMITS.map((name) => [name, adapter.limits[name]])),
  );

/** Requests a new device from the host's best adapter. `dawnFlags` apply only in Node, and only to the first device. */
export async function defaultDevice(
  features: readonly GPUFeatureName[] = [],
  dawnFlags: readonly string[] = [],
): Promise<GPUDevice> {
  const gpu = globalThis.navigator?.gpu ?? (inNode() ? await loadDawn(dawnFlags) : undefined);
  return deviceOf(await requestAdapter(gpu, ADVICE), features);
}
