import type { Dim } from "../ir/dim.ts";
import type { Writer } from "./writer.ts";

/** One dispatch. Its body sees `group`, the number of its workgroup, and `thread`, its place in that. */
export interface DispatchPlan {
  readonly description: string;
  readonly threads: number;
  readonly groups: Dim;
  write(w: Writer): void;
}

/** The least power of two that is not below `size`. */
export const powerOfTwoAbove = (size: number): number => 2 ** Math.ceil(Math.log2(Math.max(size, 1)));

/** What every device allows a workgroup. */
export const MAX_THREADS = 256;

/** Two warps, or one wavefront: enough to fill any GPU, and little to waste on a small tensor. */
export const USUAL_THREADS = 64;

export const oneThread = (description: string, write: DispatchPlan["write"]): DispatchPlan => ({
  description,
  threads: 1,
  groups: 1,
  write,
});
