// Depthwise convolution of floats with channels last, with the channels in vector lanes.
//
//   for each row of the result                   split among threads
//     for each block of pixels
//       fill a table with a pointer to each input pixel, or to zeros for padding
//       for each 4 pixels, for each vector of channels                           tiles.ts
//         for each line of the window
//           load the line's weights, and add each input to the sums of all the pixels whose windows hold it
//       run the epilogue on each pixel
//
// Each channel has its own filter, so there is no matrix for `product` to tile. This family beats plain loops because
// four neighbouring pixels share most of their loads, and because the table keeps the tests for padding out of the
// inner loop. It needs at least 4 channels, and at most 7 taps in a line.

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitDepthwise } from "./emit.ts";
import { type DepthwiseSchedule, depthwiseCandidates, depthwiseCost, describeDepthwise } from "./schedule.ts";

export const depthwise: WasmFamily<ProductKernel, DepthwiseSchedule> = {
  name: "depthwise",
  kinds: ["product"],
  candidates: depthwiseCandidates,
  cost: depthwiseCost,
  describe: describeDepthwise,
  emit: (schedule, kernel, { e, work }) => emitDepthwise(e, kernel, schedule, work),
};
