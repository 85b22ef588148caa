import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitByteDepthwise } from "./emit.ts";
import {
  type ByteDepthwiseSchedule,
  byteDepthwiseCandidates,
  byteDepthwiseCost,
  describeByteDepthwise,
} from "./schedule.ts";

/** The depthwise convolution of a quantized network, two taps at a time. */
export const byteDepthwise: WasmFamily<ProductKernel, ByteDepthwiseSchedule> = {
  name: "byte-depthwise",
  kinds: ["product"],
  candidates: byteDepthwiseCandidates,
  cost: byteDepthwiseCost,
  describe: describeByteDepthwise,
  emit: (schedule, kernel, { e, work }) => emitByteDepthwise(e, kernel, schedule, work),
};
