import type { DType } from "../arrays.ts";
import type { FunctionManifest, Size } from "../manifest.ts";

/** Begins each kernel in a WGSL module. What stands before the first is shared by all, and each can be compiled with that alone. */
export const KERNEL_MARK = "\n// Kernel ";

/** The most work in one submit, in arithmetic operations: under a second on the slowest GPUs, and a millisecond on the fastest. */
export const SUBMIT_WORK = 2 ** 35;

/** What any dispatch counts as, beside its `work`. */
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
  /** Set if it can run a range of its workgroups. One more binding, a uniform, then holds the first of them. */
  readonly divisible?: true;
  /** In the order of their bindings. */
  readonly buffers: readonly BufferPlace[];
  /** Set if it runs only where this candidate is picked, for this one of the function's `choices`. */
  readonly when?: readonly [choice: number, candidate: number];
}

/** The ranges of a named size that may get different default schedules. The compiler costs each at its `example`, or a typical value. */
export const SIZE_LEVELS: readonly { readonly below: number; readonly example?: number }[] = [
  { below: 4, example: 1 },
  { below: 32, example: 8 },
  { below: 256, example: 64 },
  { below: Infinity },
];

/** How many of a kernel's named sizes decide its default schedule. */
export const SPLITTING_SYMBOLS = 3;

/** The candidate schedules of a kernel, and of those that are like it. Candidate 0 is the default at typical sizes. */
export interface ScheduleChoice {
  /** The named sizes in its loops, those of the results first. */
  readonly symbols: readonly string[];
  /** The candidates to consider, with the default first, for each combination of levels of the first symbols. The last changes fastest. */
  readonly shortlists: readonly (readonly number[])[];
  /** The bytes that each candidate needs for partial results, in the slot `partsSlot`. */
  readonly parts: readonly Size[];
  readonly partsSlot: number;
  /** Set if the candidates are to be timed: a hash of their code, and how many terms the kernel sums. */
  readonly timing?: { readonly hash: string; readonly terms: Size };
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
  readonly choices?: readonly ScheduleChoice[];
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
