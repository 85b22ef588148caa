import type { Kernel, LoopKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitNest } from "./emit.ts";
import { describeNest, type NestSchedule, nestCandidates, nestCost } from "./schedule.ts";
import { withShortLoopUnrolled } from "./short-loop.ts";
import { emitStreamed } from "./streamed.ts";
import { emitTransposed } from "./transposed.ts";

/** Plain loops, with at most one of them in vector lanes. */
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
