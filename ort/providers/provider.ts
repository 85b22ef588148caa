import type { Tensor } from "onnxruntime-common";
import type { GpuCapabilities } from "../../runtime/gpu/manifest.ts";
import type { Storage } from "../../runtime/storage.ts";
import type { Feed } from "../feeds.ts";
import type { CompiledVariant, ModelCompiler } from "../model-compiler.ts";

/** Where an output goes: nowhere, to a new tensor on the CPU or the GPU, or to a tensor that the caller supplied. */
export type Destination = undefined | "cpu" | "gpu-buffer" | Tensor;

export interface RunRequest {
  readonly feeds: readonly Feed[];
  /** The last argument, if the variant takes a seed. */
  readonly seed: Storage | undefined;
  /** The sizes that the run finds in its data are added. */
  readonly sizes: Map<string, number>;
  readonly outputNames: readonly string[];
  /** One for each output. */
  readonly destinations: readonly Destination[];
}

/** A tensor for each output that has a destination. */
export type Outputs = (Tensor | undefined)[];

/** A variant that is ready to run. */
export interface VariantRunner {
  /** It reads the feeds before it returns, even if it returns a promise. */
  run(call: RunRequest): Outputs | Promise<Outputs>;
  /** Frees the weights that it alone uses. */
  release(): void;
}

/** An execution provider: the wasm memory or the GPU buffers of one session, with its weights. */
export interface Provider {
  /** How many threads its code is to be compiled for. */
  readonly threads: number;
  /** The GPU that its code is to be compiled for. */
  readonly capabilities?: GpuCapabilities;
  /** False until its worker threads have started. */
  readonly isReady: boolean;
  getReady(): Promise<void>;
  /** Loads the result of `compiler.compile`, and reads those of its weights that are not loaded yet. */
  load(variants: readonly CompiledVariant[], compiler: ModelCompiler): Promise<VariantRunner[]>;
  /** Reads the small feeds that are on a GPU back, since their values may decide a shape. */
  readBack(feeds: readonly Feed[]): Promise<void>;
  /** Frees the memory. Outputs of earlier runs stay readable. */
  close(): void;
}
