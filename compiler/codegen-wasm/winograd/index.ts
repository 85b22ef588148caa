// A 3 × 3 convolution with stride 1 and constant weights, by Winograd's algorithm. The result is cut into tiles of 2
// × 2 or 4 × 4 pixels, which take 4/9 or 1/4 of the multiplications.
//
//   at load time: transform the weights                                          weights.ts
//   for each block of tiles                      split among threads
//     for each tile:  transform its input into 16 or 36 points                   transforms.ts
//     for each point:  multiply [tiles × channels] by [channels × features], in the tiles of `product`
//     for each tile:  transform the products back
//       for each pixel:  check the sums, and run the epilogue                    guard.ts
//
// It wins with many channels and pixels, where the multiplications outweigh the transforms and the traffic of the
// larger weights. The cost model counts all three, and keeps the plain product unless this is a quarter faster.
//
// Tiles of 4 × 4 have two to three times the rounding error of a plain sum, so they need `fastMath` and at most 128
// channels. With either size, one large input can swamp the other pixels of its tile. The guard recomputes any result
// that this may have spoiled.

import type { ProductKernel } from "../../kernels/kernel.ts";
import { asLoop } from "../../loops/loops.ts";
import type { WasmFamily } from "../family.ts";
import { emitWinograd } from "./emit.ts";
import { describeWinograd, type WinogradSchedule, winogradCandidates, winogradCost } from "./schedule.ts";
import { emitWinogradWeights } from "./weights.ts";

export const winograd: WasmFamily<ProductKernel, WinogradSchedule> = {
  name: "winograd",
  kinds: ["product"],
  candidates: winogradCandidates,
  cost: winogradCost,
  describe: describeWinograd,
  emit: (schedule, kernel, { e, work, packed }) => emitWinograd(e, kernel, schedule, work, packed),
  prepacking: (schedule) => ({
    factor: schedule.weights,
    name: `winograd ${schedule.form.side}`,
    loops: [schedule.features, schedule.channels, ...schedule.axes.map(({ tap }) => asLoop(tap))],
    bytes: schedule.packedBytes,
    // The guard takes the plain sum where a tile may be inaccurate.
    keepsPlain: true,
    emit: (e, packed) => emitWinogradWeights(e, schedule, packed),
  }),
};
