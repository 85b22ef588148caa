import type { Kernel, Program } from "../kernels/kernel.ts";
import { type DepthwiseSchedule, describeDepthwise, scheduleDepthwise } from "./depthwise/schedule.ts";
import { describeNest, type NestSchedule, scheduleNest } from "./nest/schedule.ts";
import { describeProduct, type ProductSchedule, scheduleProduct } from "./product/schedule.ts";
import { describeWinograd, scheduleWinograd, type WinogradSchedule } from "./winograd/schedule.ts";

type Schedule = WinogradSchedule | ProductSchedule | DepthwiseSchedule | NestSchedule | { kind: "routine" };

/** The first way to run `kernel` that suits it, from the most special to plain loops. */
export const scheduleOf = (kernel: Kernel, program: Program): Schedule =>
  kernel.kind === "routine"
    ? { kind: "routine" }
    : (scheduleWinograd(kernel, program) ??
      scheduleProduct(kernel, program.locations) ??
      scheduleDepthwise(kernel) ??
      scheduleNest(kernel));

export function describeSchedule(kernel: Kernel, program: Program): string {
  const schedule = scheduleOf(kernel, program);
  if (schedule.kind === "routine") return "scalar code, with its state in locals";
  if (schedule.kind === "winograd") return describeWinograd(schedule);
  if (schedule.kind === "depthwise") return describeDepthwise(schedule);
  return schedule.kind === "tiled" ? describeProduct(schedule) : describeNest(schedule);
}
