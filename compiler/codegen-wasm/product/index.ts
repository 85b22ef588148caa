// Matmul and convolution, as register tiles over packed panels. A panel is 8 neighbouring columns of the column
// factor, stored term by term, so that a tile reads it as one stream.
//
//   for each batch entry
//     for each block of columns                  sized for L2
//       pack the block into panels               unless it is a constant, which is packed once
//       for each block of rows
//         point at the rows, or pack them        packing.ts
//         for each panel                         multiply.ts
//           for each term:  sums[4 × 8] += splat(row[term]) * panel[term]        tiles.ts
//         run the epilogue on this strip of sums, while it is still in L1
//
// It wins for almost any product of more than a few thousand terms, because a tile does 8 multiply-adds for every 6
// loads and keeps its sums in registers. Either factor may be any expression, which is computed while it is packed.
// So a convolution needs no im2col buffer. If the columns are packed at each call, a few rows are needed to repay
// that: see `productThreshold`.
//
// The same nest has these forms:
//
//   relaxed SIMD    tiles of 5 × 8, with fused multiply-adds
//   large programs  the host times several tile shapes, and picks one (tile-family.ts)
//   float64         panels of 4 columns
//   integers        if both factors fit int16, two terms replace each float, for `i32x4.dot_i16x8_s` (integer-pairs.ts)
//   narrow panels   16-bit floats and bytes stay encoded in memory. The first tile of rows decodes a panel, and
//                   leaves it in L1 for the others. The results are those of decoded weights (narrow-format.ts)
//   rows of bytes   these meet panels of bytes in the relaxed dot product, if the host's is exact (byte-tiles.ts)

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitProduct } from "./emit.ts";
import { prepackingOf } from "./prepacking.ts";
import { describeProduct, type ProductSchedule, productCandidates, productCost, productThreshold } from "./schedule.ts";
import { windowCost } from "./window-cost.ts";

export const product: WasmFamily<ProductKernel, ProductSchedule> = {
  name: "product",
  kinds: ["product"],
  candidates: productCandidates,
  cost: (schedule, sizeOf) => productCost(schedule, sizeOf) + windowCost(schedule, sizeOf),
  threshold: productThreshold,
  describe: describeProduct,
  emit: (schedule, kernel, { e, work, packed }) => emitProduct(e, kernel, schedule, work, packed),
  prepacking: prepackingOf,
};
