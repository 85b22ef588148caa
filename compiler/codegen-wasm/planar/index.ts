import type { ProductKernel, ReductionKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitPlanar } from "./emit.ts";
import { describePlanar, type PlanarSchedule, planarCandidates, planarCost } from "./schedule.ts";

/** A convolution or a pooling with neighbouring pixels in lanes, for when channels are too few, or too far apart, to be there. */
export const planar: WasmFamily<ProductKernel | ReductionKernel, PlanarSchedule> = {
  name: "planar",
  kinds: ["product", "reduction"],
  candidates: planarCandidates,
  cost: planarCost,
  describe: describePlanar,
  emit: (schedule, kernel, { e, work }) => emitPlanar(e, kernel, schedule, work),
};
