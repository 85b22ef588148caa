import type { RoutineKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { Polling } from "../polling.ts";
import { emitRoutine } from "./emit.ts";
import { describeRoutine, type RoutineSchedule, routineSchedule } from "./schedule.ts";

/** Scalar code runs as it is written, so there is one candidate. */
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
