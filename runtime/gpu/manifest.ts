import type { DType } from "../arrays.ts";
import type { FunctionManifest, Size } from "../manifest.ts";

/** Begins each kernel in a WGSL module. What stands before the first is shared by all, and each can be compiled with that alone. */
export const KERNEL_MARK = "\n// Kernel ";

export type BufferKind = "input" | "output" | "slot" | "constant" | "status" | "sizes";

export type BufferPlace = readonly [kind: BufferKind, index: number];

export interface Dispatch {
  readonly kernel: number;
  readonly groups: Size;
  /** In the order of their bindings. */
  readonly buffers: readonly BufferPlace[];
}

/** A dispatch, or control flow that does not fit one kernel, and that the host therefore drives. Under a timeout, `loop` and `loops` are positions in the time limit. */
export type GpuStep =
  | Dispatch
  | { readonly stage: number; readonly values: readonly BufferPlace[] }
  | { readonly loop?: number; readonly trips: Size; readonly body: readonly GpuStep[] }
  | {
      readonly loop?: number;
      readonly test: readonly GpuStep[];
      readonly flag: BufferPlace;
      readonly body: readonly GpuStep[];
    }
  | {
      readonly loops?: readonly number[];
      readonly index: BufferPlace;
      readonly branches: readonly (readonly GpuStep[])[];
    };

export interface GpuFunctionManifest extends FunctionManifest {
  /** The bytes of each temporary buffer. */
  readonly slots: readonly Size[];
  /** The sizes from data, and their formulas, which follow `symbols` in the uniform buffer. */
  readonly dataSymbols?: readonly Size[];
  readonly dispatches: readonly GpuStep[];
  /** Set if it has a `while` loop. */
  readonly mayNotEnd?: true;
}

/** A constant, by its position among the weights. */
export interface GpuConstant {
  readonly dtype: DType;
  readonly weight: number;
  readonly length: number;
}

export interface GpuModelManifest {
  readonly functions: readonly GpuFunctionManifest[];
  readonly constants: readonly GpuConstant[];
}
