// A scatter, whose updates may collide, with one thread for each update.
//
//   if the update is in bounds:  atomically combine it into result[index]
//
// Integers combine with WGSL's atomics, and floats with a compare-and-swap loop (`../stores.ts`). An int64 is
// combined one word at a time (`int64.ts`). Updates that overwrite need no atomics: the pass `DropOverwrittenUpdates`
// has left only the last for each element. The serial candidate loops on one thread, and wins only where no atomic
// form exists.

import type { ScatterKernel } from "../../kernels/kernel.ts";
import { asLoop, type Loop, tripCount } from "../../loops/loops.ts";
import { elementLoops, planElementwise } from "../elementwise/emit.ts";
import { type DispatchPlan, oneThread, SATURATING_THREADS, type WgslFamily } from "../family.ts";
import { writeStores } from "../stores.ts";
import { combinesByWords, planByWords } from "./int64.ts";

interface ScatterSchedule {
  readonly loops: readonly Loop[];
  /**
   * A thread for each update, which combines it as one `atomic` or as the two `words` of an int64; or one thread for
   * all.
   */
  readonly method: "atomic" | "words" | "serial";
}

function methodsFor({ stores: [{ buffer, combine }] }: ScatterKernel): ScatterSchedule["method"][] {
  if (!combine || buffer.dtype !== "int64") return ["atomic", "serial"];
  return combinesByWords(combine) ? ["words", "serial"] : ["serial"];
}

const planSerial = ({ stores }: ScatterKernel, loops: readonly Loop[]): DispatchPlan =>
  oneThread(`${tripCount(loops)} updates, in turn on one thread`, (w) =>
    w.loop("element", "0i", w.code(w.size(tripCount(loops))), 1, (element) => {
      w.setCounters(loops, element);
      writeStores(w, stores);
    }),
  );

export const scatter: WgslFamily<ScatterKernel, ScatterSchedule> = {
  name: "scatter",
  kinds: ["scatter"],
  candidates: (kernel) =>
    methodsFor(kernel).map((method) => ({
      method,
      loops: method === "atomic" ? elementLoops(kernel) : kernel.outer.map(asLoop),
    })),
  cost: ({ loops, method }, sizeOf) => sizeOf(tripCount(loops)) * (method === "serial" ? SATURATING_THREADS : 1),
  emit({ loops, method }, kernel) {
    if (method === "words") return planByWords(kernel, loops);
    return [method === "atomic" ? planElementwise(kernel, { loops, width: 1 }) : planSerial(kernel, loops)];
  },
};
