import { TracefuseError } from "../errors.ts";
import { WANTED_FEATURES, WANTED_LIMITS } from "./capabilities.ts";
import { requestAdapter, requestDevice } from "./device.ts";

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
    throw new TracefuseError(
      "no-webgpu",
      `In Node, WebGPU comes from the package "webgpu", which ${fault}. Run: npm install webgpu`,
    );
  }
}

const ADVICE = 'It needs a GPU with its driver and, in a browser, a secure page. Or use the target "wasm".';

/** A device with all that `adapter` has of what kernels can use, and of `features`. */
export const deviceOf = (adapter: GPUAdapter, features: readonly GPUFeatureName[] = []): Promise<GPUDevice> =>
  requestDevice(
    adapter,
    ADVICE,
    [...WANTED_FEATURES, ...features].filter((feature) => adapter.features.has(feature)),
    Object.fromEntries(WANTED_LIMITS.map((name) => [name, adapter.limits[name]])),
  );

/** A new device of the host's best adapter. `dawnFlags` count only in Node, and only for the first device. */
export async function defaultDevice(
  features: readonly GPUFeatureName[] = [],
  dawnFlags: readonly string[] = [],
): Promise<GPUDevice> {
  const gpu = globalThis.navigator?.gpu ?? (globalThis.process?.versions?.node ? await loadDawn(dawnFlags) : undefined);
  return deviceOf(await requestAdapter(gpu, ADVICE), features);
}
