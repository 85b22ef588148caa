import type { Kernel, Program } from "../../compiler/kernels/kernel.ts";
import type { Sizes } from "../../runtime/sizes.ts";

/** What each kernel took in one call, by its number. */
export interface KernelTimes {
  readonly milliseconds: Float64Array;
  readonly calls: Float64Array;
}

/** How kernels are timed: by a clock between them, by the GPU's own clock, or by waiting for the GPU after each. */
export type TimingMethod = "host" | "timestamps" | "round-trips";

/** A lower bound on the time of one run of a kernel, and whether arithmetic (`tile`) or memory bandwidth sets it. */
export interface Bound {
  readonly by: "tile" | "memory";
  readonly milliseconds: number;
}

export interface Profiler {
  readonly program: Program;
  readonly clock: TimingMethod;
  scheduleOf(kernel: Kernel): string;
  boundOf?(kernel: Kernel): Bound | undefined;
  /** Makes one call. */
  sample(): KernelTimes | Promise<KernelTimes>;
}

/** The bytes in use at the peak of a call. */
export interface Memory {
  readonly weights: number;
  readonly inputs: number;
  readonly outputs: number;
  readonly temporaries: number;
}

/** A function that is compiled for one target, with its inputs in place. */
export interface Runner {
  readonly compileMilliseconds: number;
  readonly memory?: Memory;
  /** Makes one call, as `jit` would, and waits for its end. */
  call(): void | Promise<void>;
  profiler(): Profiler;
  close?(): void;
}

/** A function is timed with all its sizes fixed. */
export const NO_SIZES: Sizes = new Map();

export const noTimes = (count: number): KernelTimes => ({
  milliseconds: new Float64Array(count),
  calls: new Float64Array(count),
});

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
