import type { Dim } from "../ir/dim.ts";
import type { Kernel } from "../kernels/kernel.ts";
import type { ScheduleFamily } from "../kernels/scheduling.ts";
import type { TargetInfo } from "../target.ts";
import type { WgslWriter } from "./writer.ts";

/** One dispatch. Its body sees `group`, the number of its workgroup, and `thread`, its place in that. */
export interface DispatchPlan {
  readonly description: string;
  readonly threads: number;
  readonly groups: Dim;
  write(w: WgslWriter): void;
}

/**
 * A family of schedules on WebGPU. The unit of cost is one read of memory on a saturated GPU, and a schedule with too
 * few threads is charged more. Costs rank the candidates of one kernel, and do not predict a time.
 */
export interface WgslFamily<K extends Kernel = Kernel, S = unknown> extends ScheduleFamily<K, S> {
  /** Returns the dispatches that run `kernel`, in order. */
  emit(schedule: S, kernel: K, target: TargetInfo): DispatchPlan[];
}

/** The least power of two that is not below `size`. */
export const nextPowerOfTwo = (size: number): number => 2 ** Math.ceil(Math.log2(Math.max(size, 1)));

/** About how many threads keep a GPU busy. */
export const SATURATING_THREADS = 16384;

/** Two warps, or one wavefront: enough to fill any GPU, and little to waste on a small tensor. */
export const DEFAULT_THREADS = 64;

/** A float accumulator takes at most this many steps before it is added to a total, which bounds its rounding error. */
export const MAX_TERMS_IN_A_ROW = 64;

export const oneThread = (description: string, write: DispatchPlan["write"]): DispatchPlan => ({
  description,
  threads: 1,
  groups: 1,
  write,
});
