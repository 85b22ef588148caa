import type { RoutineKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { Polling } from "../polling.ts";
import { emitRoutine } from "./emit.ts";

/** Scalar code runs as it is written, so there is nothing to choose. */
export const routine: WasmFamily<RoutineKernel, object> = {
  name: "routine",
  kinds: ["routine"],
  candidates: () => [{}],
  cost: () => 0,
  describe: () => "scalar code, with its state in locals",
  emit(_, kernel, { e, loops }) {
    emitRoutine(e, new Polling(e, loops), kernel);
    return 0;
  },
};
