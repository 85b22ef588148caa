import { spawnSync } from "node:child_process";
import { tmpdir } from "node:os";

// Not every software driver calls itself a fallback adapter.
const SOFTWARE = /swiftshader|llvmpipe|lavapipe|software|basic render/i;

/**
 * Gives this process the `navigator.gpu` and the globals of a browser, and describes the adapter, or gives null.
 * Every request gets the same adapter, whatever it prefers.
 */
export async function installDawn() {
  process.env.XDG_RUNTIME_DIR ??= tmpdir();
  const { create, globals } = await import("webgpu");
  Object.assign(globalThis, globals);

  // Dawn aborts if this object is collected; `navigator` keeps it.
  const gpu = create([]);
  const requestAdapter = gpu.requestAdapter.bind(gpu);
  gpu.requestAdapter = () => requestAdapter({ powerPreference: "high-performance" });
  globalThis.navigator ??= { userAgent: `Node.js/${process.versions.node}` };
  navigator.gpu = gpu;
  return describeAdapter();
}

export async function describeAdapter() {
  const adapter = await navigator.gpu.requestAdapter();
  if (!adapter) return null;
  const { vendor, architecture, device, description, isFallbackAdapter } = adapter.info;
  const name = [vendor, architecture, device, description].filter(Boolean).join(", ");
  return { name, software: Boolean(isFallbackAdapter) || SOFTWARE.test(name) };
}

/** Describes the machine's adapter. If it has none, this turns to SwiftShader, for child processes too. */
export async function findAdapter() {
  const adapter = await installDawn();
  const driver = adapter ? undefined : findSwiftShader();
  if (!driver) return adapter;
  process.env.VK_ICD_FILENAMES = driver;
  return installDawn();
}

/** The manifest of the Vulkan driver that comes with Debian's Chromium. */
function findSwiftShader() {
  const { stdout } = spawnSync("dpkg", ["-L", "chromium-common"], { encoding: "utf8" });
  return stdout?.split("\n").find((path) => path.endsWith("swiftshader_icd.json"));
}
