// Convolution and pooling with neighbouring pixels in vector lanes.
//
//   for each image, for each block of pixels, for each group                     split among threads
//     copy the block's input, with its padding, into one plane for each channel and phase of the stride
//     list the offset of each term of the window
//     for each tile of up to 4 features
//       for each few vectors of pixels                                           tiles.ts
//         for each term:  sums[feature] += plane[pixel + offset[term]] * weight[term, feature]
//       run the epilogue on each row
//
// It wins where channels cannot fill the lanes: channels-first images, small groups, and few channels or features.
// There `product` spends most of its time packing each pixel once for every tap. This family copies each pixel once,
// and every term of a window is then a contiguous load at a fixed offset.

import type { ProductKernel, ReductionKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitPlanar } from "./emit.ts";
import { describePlanar, type PlanarSchedule, planarCandidates, planarCost } from "./schedule.ts";

export const planar: WasmFamily<ProductKernel | ReductionKernel, PlanarSchedule> = {
  name: "planar",
  kinds: ["product", "reduction"],
  candidates: planarCandidates,
  cost: planarCost,
  describe: describePlanar,
  emit: (schedule, kernel, { e, work }) => emitPlanar(e, kernel, schedule, work),
};
