import type { RoutineKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planRoutine, planSpread } from "./emit.ts";

/** Scalar code runs as it is written, so there is nothing to choose. Under a timeout, `sliced.ts` takes over its loops. */
export const routine: WgslFamily<RoutineKernel, object> = {
  name: "routine",
  kinds: ["routine"],
  candidates: () => [{}],
  cost: () => 0,
  emit: (_, kernel) => [kernel.spread ? planSpread(kernel, kernel.spread) : planRoutine(kernel)],
};
