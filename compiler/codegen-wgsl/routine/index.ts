// A routine is scalar code with its own loops and branches. It is written as it is, so there is only one candidate.
// It runs on one thread, or on one thread for each position if it has several.
//
//   var state = initial values
//   loop { if (!test) { break; }  state = body(state) }
//   store the results
//
// A loop over small tensors has no work to share out, and this saves it a dispatch for each trip. A loop that may run
// for long is cut into slices (`sliced.ts`).

import type { RoutineKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planRoutine, planSpread } from "./emit.ts";

export const routine: WgslFamily<RoutineKernel, object> = {
  name: "routine",
  kinds: ["routine"],
  candidates: () => [{}],
  cost: () => 0,
  emit: (_, kernel) => [kernel.instances ? planSpread(kernel, kernel.instances) : planRoutine(kernel)],
};
