// The depthwise convolution of a quantized network: bytes in, int32 sums, channels last.
//
//   pack the weights, with two taps side by side as int16
//   for each row of the result                   split among threads
//     for each block of pixels
//       fill a table with a pointer for each tap and pixel
//       for each pixel, for each 16 channels                                     tiles.ts
//         for each pair of taps:  sums += dot(interleave(first tap, second tap), weights)
//       run the epilogue on each pixel
//
// It wins whenever it applies, from 8 channels on. It reads the bytes in place, 16 at a time, and `i32x4.dot_i16x8_s`
// multiplies and adds two taps at once, where plain loops widen each byte to 32 bits first.

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitByteDepthwise } from "./emit.ts";
import {
  type ByteDepthwiseSchedule,
  byteDepthwiseCandidates,
  byteDepthwiseCost,
  describeByteDepthwise,
} from "./schedule.ts";

export const byteDepthwise: WasmFamily<ProductKernel, ByteDepthwiseSchedule> = {
  name: "byte-depthwise",
  kinds: ["product"],
  candidates: byteDepthwiseCandidates,
  cost: byteDepthwiseCost,
  describe: describeByteDepthwise,
  emit: (schedule, kernel, { e, work }) => emitByteDepthwise(e, kernel, schedule, work),
};
