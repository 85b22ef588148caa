import { bytesPerElement } from "../runtime/arrays.ts";
import { gpuBytes } from "../runtime/gpu/device.ts";
import type { DType } from "./ir/dtype.ts";

// All that the passes, fusion and the schedules know of the machine that will run a program.

/** What fusion and the buffer plan must respect. */
export interface TargetLimits {
  /** How many buffers one kernel may touch. */
  readonly buffers: number;
  /** Whether a view that a product reads in short runs is better stored first. */
  readonly storesShortRuns?: boolean;
  /** Whether a kernel that handles 64-bit values runs on scalars, where any other has vectors. */
  readonly wideIsScalar?: boolean;
  /** The bytes that an element takes in memory. */
  elementBytes(dtype: DType): number;
}

/** What a target may or may not be able to do. */
export interface TargetFeatures {
  readonly float64: boolean;
  /** Whether a kernel can look at the clock. One that cannot saves its progress under a timeout, in a buffer of its own. */
  readonly clock: boolean;
  /** Wasm's relaxed SIMD, whose multiply-add may round once. */
  readonly relaxedSimd: boolean;
  /** WebGPU's optional `shader-f16` and `subgroups`. */
  readonly shaderF16: boolean;
  readonly subgroups: boolean;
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
  /** Whether it has schedules for attention as one kernel. */
  readonly fusesAttention: boolean;
}

/** WebAssembly with plain SIMD, which every host has. */
export const WASM: TargetInfo = {
  execution: "loops",
  memory: "linear",
  // Every pointer that a kernel walks takes a register or a stack slot.
  limits: { buffers: 48, storesShortRuns: true, wideIsScalar: true, elementBytes: bytesPerElement },
  features: { float64: true, clock: true, relaxedSimd: false, shaderF16: false, subgroups: false },
  workgroupSize: 1,
  fusesAttention: true,
};

/** WebGPU with the limits and features that every device has. */
export const WEBGPU: TargetInfo = {
  execution: "grid",
  memory: "bindings",
  limits: { buffers: 8, elementBytes: (dtype) => gpuBytes(dtype, 1) },
  features: { float64: false, clock: false, relaxedSimd: false, shaderF16: false, subgroups: false },
  workgroupSize: 256,
  fusesAttention: false,
};

export const withFeatures = (target: TargetInfo, features: Partial<TargetFeatures>): TargetInfo => ({
  ...target,
  features: { ...target.features, ...features },
});

/** `target`, with one of a kernel's buffers set aside. */
export const withOneBufferLess = (target: TargetInfo): TargetInfo => ({
  ...target,
  limits: { ...target.limits, buffers: target.limits.buffers - 1 },
});

/** The target that the option `target` names. Asked for the kernels of the interpreter, which has none, it gives wasm. */
export const targetNamed = (name: string | undefined): TargetInfo => (name === "webgpu" ? WEBGPU : WASM);
