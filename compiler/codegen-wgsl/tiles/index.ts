// Matmul and convolution, tiled in workgroup memory. Each workgroup computes one tile of results, from 32 × 32 to 128
// × 128.
//
//   for each 8 or 16 terms
//     all threads:  load a tile of each factor into workgroup memory             load.ts
//     barrier
//     each thread:  sums[4 × 4, or 8 × 8] += its rows × its columns
//     barrier
//   each thread:  run the epilogue on its sums
//
// It wins once there are more than a few rows and columns, because each value that is read from memory serves a whole
// edge of the tile. The loaders compute any expression, so a convolution is an implicit matmul with no buffer of
// windows.
//
// A thin, deep product has too few tiles to fill the GPU. It is split along its depth, and a second dispatch adds up
// the partial sums. Bytes use the packed dot product (`bytes.ts`). With `shader-f16`, the tile of a float16 weight
// holds 16 bits, but sums are always float32.

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planTiles } from "./emit.ts";
import { type TilesSchedule, tilesCandidates, tilesCost, tilesThreshold } from "./schedule.ts";

export const tiles: WgslFamily<ProductKernel, TilesSchedule> = {
  name: "tiles",
  kinds: ["product"],
  candidates: (kernel, { target }) => tilesCandidates(kernel, target),
  cost: tilesCost,
  threshold: tilesThreshold,
  emit: planTiles,
};
