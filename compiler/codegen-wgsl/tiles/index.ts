import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planTiles } from "./emit.ts";
import { type TilesSchedule, tilesCandidates, tilesCost, tilesThreshold } from "./schedule.ts";

/**
 * Matmul in workgroup memory. The factors are any expressions, worked out as a tile is loaded, so a convolution is the same
 * kernel with no buffer of windows.
 */
export const tiles: WgslFamily<ProductKernel, TilesSchedule> = {
  name: "tiles",
  kinds: ["product"],
  candidates: (kernel, { target }) => tilesCandidates(kernel, target),
  cost: tilesCost,
  threshold: tilesThreshold,
  emit: planTiles,
};
