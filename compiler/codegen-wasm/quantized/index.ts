// A float matmul by a constant matrix of 4 or 8 bits, as integer dot products. `kernels/fusion/quantized-factor.ts`
// recognises such a matrix in the graph. Its panels stay encoded (`format.ts`), and serve any number of rows.
//
//   for each block of rows
//     round each row to int16, with a scale for each group of 32 terms           activations.ts
//     for each strip of 256 columns
//       for each panel of 8 columns                                              multiply.ts
//         if there are 4 rows or more, unpack the panel into L1
//         for each tile of rows, for each group                                  tiles.ts
//           sums += exact int32 dot product * scale of the row * scale of the column
//       for each row with an outlier:  add the product of its rounding error     outliers.ts
//       run the epilogue
//
// It wins whenever it applies: to a matrix of at least 2¹⁴ weights, and for 8 bits only in a large model. One token
// is bound by memory, and reads the codes as they are stored. Many tokens are bound by arithmetic, and
// `i32x4.dot_i16x8_s` takes two terms in each lane. The sums are the same either way, so a row's result depends on
// neither the batch nor the threads.
//
// If the `dequantize` of 4-bit weights has `activations = "int8"`, rows are rounded to 8 bits, and relaxed SIMD takes
// four terms in each lane.

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitQuantized } from "./emit.ts";
import { prepackingOf } from "./panels.ts";
import { describeQuantized, type QuantizedSchedule, quantizedCandidates, quantizedCost } from "./schedule.ts";

export const quantized: WasmFamily<ProductKernel, QuantizedSchedule> = {
  name: "quantized",
  kinds: ["product"],
  candidates: quantizedCandidates,
  cost: quantizedCost,
  describe: describeQuantized,
  emit: (schedule, kernel, body) => emitQuantized(kernel, schedule, body),
  prepacking: prepackingOf,
};
