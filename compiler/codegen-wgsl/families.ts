import type { Kernel, Program } from "../kernels/kernel.ts";
import { chooseSchedule } from "../kernels/scheduling.ts";
import { attention } from "./attention/index.ts";
import { bundleOf } from "./bundle/index.ts";
import { depthwise } from "./depthwise/index.ts";
import { elementwise } from "./elementwise/index.ts";
import type { DispatchPlan, WgslFamily } from "./family.ts";
import { matvec } from "./matvec/index.ts";
import { routine } from "./routine/index.ts";
import { rows } from "./rows/index.ts";
import { scatter } from "./scatter/index.ts";
import { tiles } from "./tiles/index.ts";

/** If two candidates cost the same, the earlier family wins. */
const SINGLE_KERNELS: readonly WgslFamily[] = [
  routine,
  elementwise,
  scatter,
  rows,
  tiles,
  matvec,
  depthwise,
  attention,
];

export const WGSL_FAMILIES: readonly WgslFamily[] = [...SINGLE_KERNELS, bundleOf(SINGLE_KERNELS)];

export function dispatchPlans(kernel: Kernel, program: Program): DispatchPlan[] {
  const { family, schedule } = chooseSchedule(WGSL_FAMILIES, kernel, program);
  return family.emit(schedule, kernel, program.target);
}

export const describeDispatches = (kernel: Kernel, program: Program): string =>
  dispatchPlans(kernel, program)
    .map(({ description }) => description)
    .join("; then ");
