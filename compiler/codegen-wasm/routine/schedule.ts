import { expressionsOf, indicesOf, type RoutineKernel } from "../../kernels/kernel.ts";
import { type Loop, mergeLoops } from "../../loops/loops.ts";
import { vectorSteps } from "../loops.ts";
import { bodyCost, typesAlong } from "../nest/schedule.ts";

/** The loops over the examples of a routine, if it has any. The last takes `steps`, and so may be in lanes. */
export interface RoutineSchedule {
  readonly outer: readonly Loop[];
  readonly steps: readonly number[];
}

// Each trip depends on the previous one, so several vectors run side by side to hide the latency: four if the body
// costs at most this, and otherwise two. With more, all would wait too long for the slowest example.
const SHORT_BODY = 120;

export function routineSchedule(kernel: RoutineKernel): RoutineSchedule {
  const outer = mergeLoops(kernel.outer, indicesOf(expressionsOf(kernel), kernel.stores));
  const last = outer.at(-1);
  if (!last) return { outer, steps: [1] };
  const types = typesAlong(kernel, last.variable);
  // Vectors of int64 multiply and divide a lane at a time.
  if (types.includes("i64")) return { outer, steps: [1] };
  const cost = bodyCost(expressionsOf(kernel), kernel.stores, last.variable, true);
  const vectors = cost <= SHORT_BODY ? 4 : 2;
  return { outer, steps: vectorSteps(types.includes("f64") ? vectors / 2 : vectors) };
}

export function describeRoutine({ outer, steps: [step] }: RoutineSchedule): string {
  if (outer.length === 0) return "scalar code, with its state in locals";
  const examples = outer.map(({ extent }) => extent).join(" × ");
  return `a loop for each of ${examples} examples${step > 1 ? ` (${step} at a time)` : ""}, with its state in locals`;
}
