import type { DType, TypedArray } from "../runtime/arrays.ts";
import type { GpuCapabilities, GpuModelManifest } from "../runtime/gpu/manifest.ts";
import type { StartsCode } from "../runtime/jit/gpu-call.ts";
import type { SizeCondition } from "../runtime/manifest.ts";
import type { WasmFunctionManifest } from "../runtime/wasm/frame.ts";

// What a session asks of the compiler. Every argument and answer is plain data, so it can be posted to a worker or stored.

/** The contents of a file, or in Node its path. Bytes are the caller's, who may change them once `create` has resolved. */
export type ModelFile = Uint8Array | Blob | string;

export interface ModelSource {
  readonly model: ModelFile;
  /** By the paths that the model gives. Those that are missing are looked for beside a model that is a path. */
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

/** An input or an output. A string in `shape` is a named size, or empty for a size without a name. */
export interface Port {
  readonly name: string;
  readonly dtype: DType;
  /** `undefined` if the rank is unknown. */
  readonly shape: readonly (number | string)[] | undefined;
}

export interface ModelPorts {
  readonly inputs: readonly Port[];
  /** The initializers that a run may replace. */
  readonly optionalInputs: readonly Port[];
  readonly outputs: readonly Port[];
}

/** One input of a run. */
export interface RequestedInput {
  readonly name: string;
  readonly dtype: DType;
  readonly dims: readonly number[];
  /** The elements, if there are at most `MOST_FIXED_ELEMENTS`. */
  readonly value?: TypedArray;
}

/** A larger input never decides a shape by its value. */
export const MOST_FIXED_ELEMENTS = 256;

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

/** The model, compiled for the runs that `bindSizes` accepts. */
export interface Variant {
  /** The leaves of the function's arguments. */
  readonly inputs: readonly VariantInput[];
  /** Whether a seed for random ops follows them. */
  readonly takesSeed: boolean;
  readonly conditions: readonly SizeCondition[];
  readonly code: WasmVariantCode | GpuVariantCode;
  /** In the order of the code's table. */
  readonly weights: readonly NamedWeight[];
}

/** Takes the bytes of the weight `name` from `offset` on, which is a multiple of 8. `piece` is valid only during the call. */
export type WeightSink = (name: string, offset: number, piece: Uint8Array) => void;

/**
 * What `readWeights` throws when a cache has lost or damaged a weight. Nothing that it delivered may be used.
 * The next `compile` makes the variants anew.
 */
export class WeightsLost extends Error {}

/** Compiles one model with one `CompileSettings`. A session calls one method at a time. */
export interface ModelCompiler {
  /** Rejects if the model is damaged, or has ops that are not supported. */
  ports(): Promise<ModelPorts>;
  /**
   * Variants of which at least one serves a run with `inputs`. Without `inputs`, those for the usual runs: none if a rank or
   * a value must be known first.
   */
  compile(inputs?: readonly RequestedInput[]): Promise<Variant[]>;
  /** Delivers some weights of the last `compile`, and then forgets them all. It follows each `compile` that succeeds. */
  readWeights(names: readonly string[], sink: WeightSink): Promise<void>;
  close(): void;
}
