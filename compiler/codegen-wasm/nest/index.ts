// Plain loops, with at most one of them vectorized. This family can run any map, scatter, reduction or product. A
// softmax becomes:
//
//   for each row                                 the outer loops, which threads split
//     for each column, 16 at a time:  peak = max(peak, x)
//     for each column, 16 at a time:  cache[column] = exp(x - peak);  total += cache[column]
//     for each column, 16 at a time:  y = cache[column] / total
//
// Contiguous loops are merged first. Then there is one scalar candidate, and one for each loop that could go in
// vector lanes, inner or outer. The cost model counts instructions, and charges extra for strided accesses and for
// combining lanes.
//
// It wins for maps and most reductions, and for products that are too thin or too small to repay packing.
//
// Float32 sums are added to a float64 total every 128 terms, so their error does not grow with their length
// (`reduction.ts`). There are three variants. Two are for a nest that would walk down the columns of a large matrix:
// a reduction keeps a total for each column (`streamed.ts`), and a map transposes its operands a tile at a time
// (`transposed.ts`). The third unrolls a last axis of two to four entries (`short-loop.ts`).

import type { Kernel, LoopKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitNest } from "./emit.ts";
import { describeNest, type NestSchedule, nestCandidates, nestCost } from "./schedule.ts";
import { withShortLoopUnrolled } from "./short-loop.ts";
import { emitStreamed } from "./streamed.ts";
import { emitTransposed } from "./transposed.ts";

export const nest: WasmFamily<LoopKernel, NestSchedule> = {
  name: "nest",
  kinds: ["map", "scatter", "reduction", "product"],
  candidates: nestCandidates,
  cost: nestCost,
  describe: describeNest,
  emit(schedule, kernel, { e, work }) {
    if (schedule.streamed) return emitStreamed(e, kernel, schedule, work);
    if (schedule.transposed) return emitTransposed(e, kernel, schedule, work);
    return emitNest(e, schedule.unrolled ? (withShortLoopUnrolled(kernel) as Kernel) : kernel, schedule, work);
  },
};
