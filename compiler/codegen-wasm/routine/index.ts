// A routine is scalar code with its own loops and branches, such as a `while` over a few numbers or a radix sort. It
// is emitted as it is written, with its state in wasm locals, so there is only one candidate.
//
//   for each example, several vectors at a time  only if the loop was mapped by `vmap`
//     state = initial values
//     while the test holds in any lane:  state = body(state)
//     store the results
//
// A routine is faster than a loop over separate kernels, because a trip makes no calls and keeps no state in memory.

import type { RoutineKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { Polling } from "../polling.ts";
import { emitRoutine } from "./emit.ts";
import { describeRoutine, type RoutineSchedule, routineSchedule } from "./schedule.ts";

export const routine: WasmFamily<RoutineKernel, RoutineSchedule> = {
  name: "routine",
  kinds: ["routine"],
  candidates: (kernel) => [routineSchedule(kernel)],
  cost: () => 0,
  describe: describeRoutine,
  emit(schedule, kernel, { e, loops }) {
    emitRoutine(e, new Polling(e, loops), kernel, schedule);
    return 0;
  },
};
