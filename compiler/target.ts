import { bytesPerElement } from "../runtime/arrays.ts";
import { gpuBytes } from "../runtime/gpu/device.ts";
import type { GpuCapabilities } from "../runtime/gpu/manifest.ts";
import type { DType } from "./ir/dtype.ts";

// All that the passes, fusion and the schedules know of the machine that will run a program.

/** What fusion and the buffer plan must respect. */
export interface TargetLimits {
  /** How many buffers one kernel may touch. */
  readonly buffers: number;
  /** How many more the target allows, which are set aside for the code generator. */
  readonly reservedBuffers?: number;
  /** The most bytes in one buffer, where each is a binding. */
  readonly bindingBytes?: number;
  /** Whether a view that a product reads in short runs is better stored first. */
  readonly storesShortRuns?: boolean;
  /** Whether a kernel that handles 64-bit values may lose the vectors or the tiles that it would otherwise have. */
  readonly wideIsScalar?: boolean;
  /** Whether a loop whose examples are independent runs as one kernel, a few examples at a time. */
  readonly loopsByExample?: boolean;
  /** Whether launching a kernel takes longer than a small one runs, so that fewer kernels are worth some repeated work. */
  readonly costlyLaunches?: boolean;
  /** The bytes that an element takes in memory. */
  elementBytes(dtype: DType): number;
}

/** What a target may or may not be able to do. */
export interface TargetFeatures {
  readonly float64: boolean;
  /** Whether a kernel can look at the clock. One that cannot saves the progress of a long loop in a buffer of its own. */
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
    storesShortRuns: true,
    loopsByExample: true,
    wideIsScalar: true,
    elementBytes: bytesPerElement,
  },
  features: { float64: true, clock: true, relaxedSimd: false, shaderF16: false, subgroups: false, packedDot: false },
  workgroupSize: 1,
  workgroupBytes: 0,
};

/** WebGPU on a device with these limits and features. */
export const gpuTarget = (device: GpuCapabilities): TargetInfo => ({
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

/** What every device has, one in compatibility mode included. Artefacts are compiled for it. */
export const LEAST_GPU: GpuCapabilities = {
  workgroupSize: 128,
  workgroupBytes: 16384,
  buffers: 8,
  bindingBytes: 2 ** 27,
  shaderF16: false,
  subgroups: false,
  packedDot: false,
};

export const WEBGPU: TargetInfo = gpuTarget(LEAST_GPU);

export const withFeatures = (target: TargetInfo, features: Partial<TargetFeatures>): TargetInfo => ({
  ...target,
  features: { ...target.features, ...features },
});

/** `target`, with one of a kernel's buffers set aside. */
export const withOneBufferLess = (target: TargetInfo): TargetInfo => ({
  ...target,
  limits: { ...target.limits, buffers: target.limits.buffers - 1, reservedBuffers: 1 },
});

/** The target that the option `target` names. Asked for the kernels of the interpreter, which has none, it gives wasm. */
export const targetNamed = (name: string | undefined, device = LEAST_GPU): TargetInfo =>
  name === "webgpu" ? gpuTarget(device) : WASM;
