import { bytesPerElement } from "../runtime/arrays.ts";
import { gpuBytes } from "../runtime/gpu/device.ts";
import type { GpuCapabilities } from "../runtime/gpu/manifest.ts";
import type { DType } from "./ir/dtype.ts";

// A `TargetInfo` is everything that the passes, fusion and the schedules know about the machine that will run a
// program. They read its fields, and never ask for the target's name.

/** What fusion and the buffer plan must respect. */
export interface TargetLimits {
  /** How many buffers one kernel may touch. */
  readonly buffers: number;
  /** How many further buffers the target allows, which are reserved for the code generator. */
  readonly reservedBuffers?: number;
  /** The maximum size of a buffer, on a target that binds each buffer separately. */
  readonly bindingBytes?: number;
  /**
   * Whether to materialize a view that a matmul or convolution would otherwise read only a few neighbouring elements at
   * a time.
   */
  readonly materializesShortRuns?: boolean;
  /** Whether fusing 64-bit ops into a kernel can cost it its vectorized or tiled schedule. */
  readonly wideOpsLoseVectors?: boolean;
  /** Whether a batched loop with independent examples runs as one kernel, a few examples at a time. */
  readonly loopsByExample?: boolean;
  /** Whether to unroll a loop over a last axis of two to four entries. */
  readonly unrollsShortAxes?: boolean;
  /** Whether launching a kernel takes longer than a small one runs, so that fewer kernels are worth some repeated work. */
  readonly costlyLaunches?: boolean;
  /** The bytes that an element takes in memory. */
  elementBytes(dtype: DType): number;
}

/** What a target may or may not be able to do. */
export interface TargetFeatures {
  readonly float64: boolean;
  /**
   * Whether a kernel can read a clock. If not, a long loop runs in slices and saves its progress in an extra buffer.
   */
  readonly clock: boolean;
  /** Wasm's relaxed SIMD, whose multiply-add may round once. */
  readonly relaxedSimd: boolean;
  /** WebGPU's optional `shader-f16` and `subgroups`. A subgroup may have any size from 4 to 128. */
  readonly shaderF16: boolean;
  readonly subgroups: boolean;
  /** WGSL's `dot4I8Packed` and the other functions of `packed_4x8_integer_dot_product`. */
  readonly packedDot: boolean;
}

export interface TargetInfo {
  /** How a kernel runs: as `loops`, in order and through a cache, or as a `grid` of threads that run in any order. */
  readonly execution: "loops" | "grid";
  /** Whether all buffers lie in one `linear` memory, or each is one of a kernel's `bindings`. */
  readonly memory: "linear" | "bindings";
  readonly limits: TargetLimits;
  readonly features: TargetFeatures;
  /** The most threads in a workgroup. */
  readonly workgroupSize: number;
  /** The most bytes of memory that the threads of a workgroup share. */
  readonly workgroupBytes: number;
}

/** WebAssembly with plain SIMD, which every host has. */
export const WASM: TargetInfo = {
  execution: "loops",
  memory: "linear",
  // Every pointer that a kernel walks takes a register or a stack slot.
  limits: {
    buffers: 48,
    materializesShortRuns: true,
    loopsByExample: true,
    unrollsShortAxes: true,
    wideOpsLoseVectors: true,
    elementBytes: bytesPerElement,
  },
  features: { float64: true, clock: true, relaxedSimd: false, shaderF16: false, subgroups: false, packedDot: false },
  workgroupSize: 1,
  workgroupBytes: 0,
};

/** WebGPU on a device with these limits and features. */
const gpuTarget = (device: GpuCapabilities): TargetInfo => ({
  execution: "grid",
  memory: "bindings",
  limits: {
    buffers: device.buffers,
    bindingBytes: device.bindingBytes,
    costlyLaunches: true,
    elementBytes: (dtype) => gpuBytes(dtype, 1),
  },
  features: {
    float64: false,
    clock: false,
    relaxedSimd: false,
    shaderF16: device.shaderF16,
    subgroups: device.subgroups,
    packedDot: device.packedDot,
  },
  workgroupSize: device.workgroupSize,
  workgroupBytes: device.workgroupBytes,
});

/** What every WebGPU device supports, even in compatibility mode. Artefacts are compiled for this. */
export const BASELINE_GPU: GpuCapabilities = {
  workgroupSize: 128,
  workgroupBytes: 16384,
  buffers: 8,
  bindingBytes: 2 ** 27,
  shaderF16: false,
  subgroups: false,
  packedDot: false,
};

export const WEBGPU: TargetInfo = gpuTarget(BASELINE_GPU);

export const withFeatures = (target: TargetInfo, features: Partial<TargetFeatures>): TargetInfo => ({
  ...target,
  features: { ...target.features, ...features },
});

/** `target`, with one of a kernel's buffers set aside. */
export const withReservedBuffer = (target: TargetInfo): TargetInfo => ({
  ...target,
  limits: { ...target.limits, buffers: target.limits.buffers - 1, reservedBuffers: 1 },
});

/**
 * The target for a value of the option `target`. The interpreter has no kernels, so dumps show those of wasm for it.
 */
export const targetNamed = (name: string | undefined, device = BASELINE_GPU): TargetInfo =>
  name === "webgpu" ? gpuTarget(device) : WASM;
