import type { GpuCapabilities } from "./manifest.ts";

/** The optional features that kernels use where a device has them. */
export const WANTED_FEATURES: readonly GPUFeatureName[] = ["shader-f16", "subgroups"];

/**
 * The limits that are raised to the adapter's when code is compiled for a device. `requestDevice` raises those of
 * buffers.
 */
export const WANTED_LIMITS = [
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupStorageSize",
] as const;

// A larger workgroup leaves each thread few registers, and Metal then refuses kernels that are within the device's limit.
const MAX_WORKGROUP_SIZE = 256;

/**
 * WGSL language features belong to the host, not the device. A host without `navigator.gpu` runs Dawn, which has this
 * one.
 */
function hasPackedDot(): boolean {
  const gpu = globalThis.navigator?.gpu;
  return !gpu || gpu.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product") === true;
}

export const capabilitiesOf = ({ limits, features }: GPUDevice): GpuCapabilities => ({
  workgroupSize: Math.min(
    limits.maxComputeInvocationsPerWorkgroup,
    limits.maxComputeWorkgroupSizeX,
    MAX_WORKGROUP_SIZE,
  ),
  workgroupBytes: limits.maxComputeWorkgroupStorageSize,
  buffers: limits.maxStorageBuffersPerShaderStage,
  bindingBytes: Math.min(limits.maxBufferSize, limits.maxStorageBufferBindingSize, 2 ** 32),
  shaderF16: features.has("shader-f16"),
  subgroups: features.has("subgroups"),
  packedDot: hasPackedDot(),
});
