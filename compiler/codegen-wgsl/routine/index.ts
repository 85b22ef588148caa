import type { RoutineKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planRoutine, planSpread } from "./emit.ts";

/** Scalar code runs as it is written, so there is nothing to choose. `sliced.ts` takes over the loops that may run long. */
export const routine: WgslFamily<RoutineKernel, object> = {
  name: "routine",
  kinds: ["routine"],
  candidates: () => [{}],
  cost: () => 0,
  emit: (_, kernel) => [kernel.spread ? planSpread(kernel, kernel.spread) : planRoutine(kernel)],
};
