import type { GpuCapabilities } from "./manifest.ts";

/** The optional features that kernels use where a device has them. */
export const WANTED_FEATURES: readonly GPUFeatureName[] = ["shader-f16", "subgroups"];

/** The limits that, beside those of buffers, are raised to the adapter's, for a device that code is compiled for. */
export const WANTED_LIMITS = [
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupStorageSize",
] as const;

// A larger workgroup leaves each thread few registers, and Metal then refuses kernels that are within the device's limit.
const LARGEST_WORKGROUP = 256;

/** A feature of the language belongs to the host, not to the device. A host without `navigator.gpu` runs Dawn, which has this one. */
function hasPackedDot(): boolean {
  const gpu = globalThis.navigator?.gpu;
  return !gpu || gpu.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product") === true;
}

export const capabilitiesOf = ({ limits, features }: GPUDevice): GpuCapabilities => ({
  workgroupSize: Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX, LARGEST_WORKGROUP),
  workgroupBytes: limits.maxComputeWorkgroupStorageSize,
  buffers: limits.maxStorageBuffersPerShaderStage,
  bindingBytes: Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize, 2 ** 32),
  shaderF16: features.has("shader-f16"),
  subgroups: features.has("subgroups"),
  packedDot: hasPackedDot(),
});
