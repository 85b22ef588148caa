import type { DType, TypedArray } from "../runtime/arrays.ts";
import type { GpuCapabilities, GpuModelManifest } from "../runtime/gpu/manifest.ts";
import type { StartsCode } from "../runtime/jit/gpu-call.ts";
import type { ModelPort, SizeCondition } from "../runtime/manifest.ts";
import type { WasmFunctionManifest } from "../runtime/wasm/frame.ts";

// The interface between a session and the compiler. Arguments and results are plain data, so they can be posted to a
// worker or cached.

/** The contents of a file, or in Node its path. Bytes are the caller's, who may change them once `create` has resolved. */
export type ModelFile = Uint8Array | Blob | string;

export interface ModelSource {
  readonly model: ModelFile;
  /**
   * Keyed by the paths that the model refers to. If the model is a path, missing files are looked for in its folder.
   */
  readonly externalData: Readonly<Record<string, ModelFile>>;
}

export interface CompileSettings {
  readonly target: "wasm" | "webgpu";
  readonly threads: number;
  /** Set on WebGPU. */
  readonly device?: GpuCapabilities;
  /** Set to leave out relaxed SIMD, and tuning on a GPU. */
  readonly deterministic: boolean;
  /** The named sizes that `freeDimensionOverrides` fixes. */
  readonly fixedSizes: Readonly<Record<string, number>>;
}

/** In these shapes, a size that has no name is an empty string. */
export interface ModelPorts {
  readonly inputs: readonly ModelPort[];
  /** The initializers that a run may replace. */
  readonly optionalInputs: readonly ModelPort[];
  readonly outputs: readonly ModelPort[];
}

/** One input of a run. */
export interface RequestedInput {
  readonly name: string;
  readonly dtype: DType;
  readonly dims: readonly number[];
  /** The elements, if there are at most `MAX_FIXED_ELEMENTS`. */
  readonly value?: TypedArray;
}

/** An input with more elements than this is never compiled in as a constant, so its values cannot decide a shape. */
export const MAX_FIXED_ELEMENTS = 256;

export interface VariantInput {
  readonly name: string;
  readonly shape: readonly (number | string)[];
  /** Set if the code was compiled for this value alone: its elements, as `valueText` writes them. */
  readonly value?: string;
}

export interface NamedWeight {
  /** A hash of its contents and layout. */
  readonly name: string;
  readonly bytes: number;
  /** Set if the module's `setup` computes it from other weights, so that it cannot be read. */
  readonly computed: boolean;
}

export interface WasmVariantCode {
  readonly target: "wasm";
  readonly binary: Uint8Array<ArrayBuffer>;
  /** The function to call, and then any that it needs. */
  readonly functions: readonly WasmFunctionManifest[];
}

export interface GpuVariantCode extends GpuModelManifest {
  readonly target: "webgpu";
  readonly wgsl: string;
  readonly starts?: StartsCode;
}

/** The model, compiled for the runs that `matchVariant` accepts. */
export interface CompiledVariant {
  /** The leaves of the function's arguments. */
  readonly inputs: readonly VariantInput[];
  /** Whether a seed for random ops follows them. */
  readonly takesSeed: boolean;
  readonly conditions: readonly SizeCondition[];
  readonly code: WasmVariantCode | GpuVariantCode;
  /** In the order of the code's table. */
  readonly weights: readonly NamedWeight[];
}

/**
 * Receives the bytes of the weight `name` from `offset` on, which is a multiple of 8. `piece` is valid only during the
 * call.
 */
export type WeightSink = (name: string, offset: number, piece: Uint8Array) => void;

/**
 * Thrown by `readWeights` if the cache has lost or damaged a weight. Nothing that it delivered may be used. The next
 * `compile` bypasses the cache.
 */
export class WeightsLost extends Error {}

/** Compiles one model with one `CompileSettings`. A session calls one method at a time. */
export interface ModelCompiler {
  /** Rejects if the model is damaged, or has ops that are not supported. */
  ports(): Promise<ModelPorts>;
  /**
   * Returns variants, at least one of which serves a run with `inputs`. Without `inputs`, it returns the variants for
   * typical runs, or none if a rank or a value must be known first.
   */
  compile(inputs?: readonly RequestedInput[]): Promise<CompiledVariant[]>;
  /**
   * Passes the named weights of the last `compile` to `sink`, and frees the rest. It must follow each successful
   * `compile`.
   */
  readWeights(names: readonly string[], sink: WeightSink): Promise<void>;
  close(): void;
}
