import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitDepthwise } from "./emit.ts";
import { type DepthwiseSchedule, depthwiseCandidates, depthwiseCost, describeDepthwise } from "./schedule.ts";

/** A depthwise convolution, a few neighbouring pixels at a time. */
export const depthwise: WasmFamily<ProductKernel, DepthwiseSchedule> = {
  name: "depthwise",
  kinds: ["product"],
  candidates: depthwiseCandidates,
  cost: depthwiseCost,
  describe: describeDepthwise,
  emit: (schedule, kernel, { e, work }) => emitDepthwise(e, kernel, schedule, work),
};
