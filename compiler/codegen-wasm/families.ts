import type { Kernel, Program } from "../kernels/kernel.ts";
import { type ChosenSchedule, chooseSchedule } from "../kernels/scheduling.ts";
import { attention } from "./attention/index.ts";
import { byteDepthwise } from "./byte-depthwise/index.ts";
import { depthwise } from "./depthwise/index.ts";
import type { WasmFamily } from "./family.ts";
import { linalg } from "./linalg/index.ts";
import { nest } from "./nest/index.ts";
import { planar } from "./planar/index.ts";
import { product } from "./product/index.ts";
import { quantized } from "./quantized/index.ts";
import { routine } from "./routine/index.ts";
import { winograd } from "./winograd/index.ts";

/** If two candidates cost the same, the earlier family wins. */
export const WASM_FAMILIES: readonly WasmFamily[] = [
  // Between them, these four can run any kernel.
  routine,
  nest,
  attention,
  linalg,
  product,
  depthwise,
  byteDepthwise,
  planar,
  winograd,
  quantized,
];

export const scheduleOf = (kernel: Kernel, program: Program): ChosenSchedule<WasmFamily> =>
  chooseSchedule(WASM_FAMILIES, kernel, program);

export function describeSchedule(kernel: Kernel, program: Program): string {
  const { family, schedule, fallback } = scheduleOf(kernel, program);
  const usual = family.describe(schedule);
  if (!fallback) return usual;
  return `${usual}; if ${fallback.size} < ${fallback.least}, ${fallback.family.describe(fallback.schedule)}`;
}
