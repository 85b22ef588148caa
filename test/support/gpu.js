import { execFileSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { makeHarsh } from "./harsh-driver.js";

/** The Chromium on the PATH, or the one that CHROMIUM names. */
export const chromiumPath =
  process.env.CHROMIUM ??
  process.env.PATH.split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
    .find(existsSync);

/** SwiftShader, the software Vulkan driver that comes with Chromium. */
export function softwareDriver() {
  if (!chromiumPath) return undefined;
  const folder = dirname(realpathSync(chromiumPath));
  return [folder, join(folder, "../lib/chromium")]
    .map((place) => join(place, "vk_swiftshader_icd.json"))
    .find(existsSync);
}

/** Asks in another process, since Dawn reads its environment only once. */
function hasAdapter(env) {
  // Deno has WebGPU built in. Without an adapter, the first test fails.
  if (globalThis.Deno) return true;
  const script =
    'globalThis.gpu = (await import("webgpu")).create([]); process.exit(await gpu.requestAdapter() ? 0 : 1);';
  try {
    execFileSync(process.execPath, ["--input-type=module", "-e", script], {
      env: { ...process.env, ...env },
      stdio: "ignore",
    });
    return true;
  } catch {
    return false;
  }
}

/** The environment in which Dawn finds an adapter: a real one if there is any, else SwiftShader. */
export function gpuEnvironment() {
  const quiet = { XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR ?? tmpdir() };
  const driver = softwareDriver();
  // A driver that was asked for by name gets no stand-in.
  return [quiet, ...(driver && !process.env.VK_ICD_FILENAMES ? [{ ...quiet, VK_ICD_FILENAMES: driver }] : [])].find(
    hasAdapter,
  );
}

/** Set by the global setup. */
export const hasGpu = process.env.TRACEFUSE_TEST_GPU === "1";

/** A software GPU takes minutes to compile a kernel for every op test, so those run on WebGPU only when it is required. */
export const everyOpOnGpu = hasGpu && process.env.TRACEFUSE_GPU === "required";

/** An adapter of the host's WebGPU: Deno's own, or Dawn. */
export function testAdapter(options) {
  globalThis.gpuForTests ??= globalThis.navigator?.gpu ?? import("webgpu").then(({ create }) => create([]));
  return Promise.resolve(globalThis.gpuForTests).then((gpu) => gpu.requestAdapter(options));
}

/** A new device with the default limits, and the optional features of its adapter. TRACEFUSE_DRIVER=harsh makes it harsh. */
export async function defaultDevice() {
  const adapter = await testAdapter();
  const requiredFeatures = ["shader-f16", "subgroups"].filter((feature) => adapter.features.has(feature));
  const device = await adapter.requestDevice({ requiredFeatures });
  return process.env.TRACEFUSE_DRIVER === "harsh" ? makeHarsh(device) : device;
}
