import type { DType } from "../arrays.ts";
import type { FunctionManifest, Size } from "../manifest.ts";

// What a manifest for WebGPU adds to ../manifest.ts: the buffers and dispatches of each function.

/**
 * Precedes each kernel in a WGSL module. The text before the first is a prelude, which is all that a kernel depends on.
 */
export const KERNEL_MARK = "\n// Kernel ";

/** The most work in one submit, in arithmetic operations: under a second on the slowest GPUs, and a millisecond on the fastest. */
export const SUBMIT_WORK = 2 ** 35;

/** The fixed cost of a dispatch, which is added to its `work`. */
export const DISPATCH_WORK = 2 ** 22;

/** What the compiler is told of a device. It is plain data, so that it can be posted to a worker and be part of a cache's key. */
export interface GpuCapabilities {
  /** The most threads in a workgroup of one dimension. */
  readonly workgroupSize: number;
  /** The most bytes of `var<workgroup>` in one kernel. */
  readonly workgroupBytes: number;
  /** The most storage buffers in one kernel. */
  readonly buffers: number;
  /** The most bytes in one storage buffer. */
  readonly bindingBytes: number;
  readonly shaderF16: boolean;
  readonly subgroups: boolean;
  readonly packedDot: boolean;
}

export type BufferKind = "input" | "output" | "slot" | "constant" | "status" | "sizes";

export type BufferPlace = readonly [kind: BufferKind, index: number];

export interface Dispatch {
  readonly kernel: number;
  readonly groups: Size;
  /** Roughly its arithmetic operations, unless they are fewer than `DISPATCH_WORK`. */
  readonly work?: Size;
  /** Set if it can be split across submits. It then has one more binding: a uniform with the first workgroup to run. */
  readonly divisible?: true;
  /** In the order of their bindings. */
  readonly buffers: readonly BufferPlace[];
  /** Set if it belongs to one candidate of one of the function's `choices`, and runs only if that is picked. */
  readonly when?: readonly [choice: number, candidate: number];
}

/**
 * Each range of a named size may have its own default schedule. The compiler evaluates its cost model at the range's
 * `example`, or at a typical size if there is none.
 */
export const SIZE_LEVELS: readonly { readonly below: number; readonly example?: number }[] = [
  { below: 4, example: 1 },
  { below: 32, example: 8 },
  { below: 256, example: 64 },
  { below: Infinity },
];

/** How many of a kernel's named sizes decide its default schedule. */
export const SPLITTING_SYMBOLS = 3;

/** The candidate schedules of a kernel, shared by all kernels like it. Candidate 0 is the default at typical sizes. */
export interface ScheduleChoice {
  /** The named sizes in its loops, those of the results first. */
  readonly symbols: readonly string[];
  /**
   * The candidates to consider, default first. There is one list for each combination of `SIZE_LEVELS` of the first
   * `SPLITTING_SYMBOLS` symbols, in row-major order.
   */
  readonly shortlists: readonly (readonly number[])[];
  /** The bytes that each candidate needs for partial results, in the slot `partsSlot`. */
  readonly parts: readonly Size[];
  readonly partsSlot: number;
  /** Set if the candidates are to be timed: a hash of their code, and how many terms the kernel sums. */
  readonly timing?: { readonly hash: string; readonly terms: Size };
}

/**
 * A dispatch, or a step that the host drives: a stage, a counted loop, a while loop, or a branch. With a timeout,
 * `loop` and `loops` are indices into `TimeLimit.loops`.
 */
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
  /** The sizes that depend on data, and expressions of them. They follow `symbols` in the uniform buffer. */
  readonly dataSymbols?: readonly Size[];
  readonly dispatches: readonly GpuStep[];
  readonly choices?: readonly ScheduleChoice[];
  /** Set if it has a `while` loop. */
  readonly mayNotEnd?: true;
}

/** A constant buffer. `weight` is the index of the weight that fills it. */
export interface GpuConstant {
  readonly dtype: DType;
  readonly weight: number;
  readonly length: number;
}

export interface GpuModelManifest {
  readonly functions: readonly GpuFunctionManifest[];
  readonly constants: readonly GpuConstant[];
}
