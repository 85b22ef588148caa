import type { Tensor } from "onnxruntime-common";
import type { GpuCapabilities } from "../../runtime/gpu/manifest.ts";
import type { Storage } from "../../runtime/storage.ts";
import type { Feed } from "../feeds.ts";
import type { ModelCompiler, Variant } from "../model-compiler.ts";

/** Where a run leaves an output: nowhere, in a new tensor on the CPU or the GPU, or in a tensor of the caller's. */
export type Destination = undefined | "cpu" | "gpu-buffer" | Tensor;

export interface Call {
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
export interface Executable {
  /** It has read the elements of the feeds by the time that it returns. */
  run(call: Call): Outputs | Promise<Outputs>;
  /** Frees the weights that it alone uses. */
  release(): void;
}

/** The memory or the device of one session, and the weights there. */
export interface Provider {
  /** How many threads its code is to be compiled for. */
  readonly threads: number;
  /** The GPU that its code is to be compiled for. */
  readonly capabilities?: GpuCapabilities;
  /** False while a run would have to do without its threads. */
  readonly isReady: boolean;
  getReady(): Promise<void>;
  /** Loads the answer to a `compile`, with those of its weights that are not here yet. */
  load(variants: readonly Variant[], compiler: ModelCompiler): Promise<Executable[]>;
  /** Reads the small feeds that are on a GPU back, since their values may decide a shape. */
  readBack(feeds: readonly Feed[]): Promise<void>;
  /** Outputs stay readable. */
  close(): void;
}
