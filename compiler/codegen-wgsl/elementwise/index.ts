// A map, with one thread for each element or for each `vec4`.
//
//   element = (group * 64 + thread) * 4
//   if element < count:  result[element … element + 3] = f(operands)
//
// The `vec4` candidate wins whenever the stores are aligned, because it makes a quarter of the memory accesses.

import { exactQuotient } from "../../ir/dim.ts";
import { expressionsOf, type MapKernel } from "../../kernels/kernel.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import type { WgslFamily } from "../family.ts";
import { isAligned } from "../writer.ts";
import { type ElementwiseSchedule, elementLoops, planElementwise } from "./emit.ts";

/** Whether each thread can take four steps of the last loop, and store whole vectors. */
function takesVectors(kernel: MapKernel, loops: readonly Loop[]): boolean {
  const { stores } = kernel;
  const last = loops.at(-1);
  if (!last || expressionsOf(kernel).some(({ type }) => type === "i64")) return false;
  if (!stores.every((store) => !store.condition && !store.combine && isAligned(store.index, last.variable)))
    return false;
  // A buffer is a whole number of vectors, so a loop that fills one may run past its end.
  const fillsBuffers = loops.length === 1 && stores.every(({ buffer }) => buffer.size === last.extent);
  return fillsBuffers || exactQuotient(last.extent, 4) !== undefined;
}

export const elementwise: WgslFamily<MapKernel, ElementwiseSchedule> = {
  name: "elementwise",
  kinds: ["map"],
  candidates(kernel) {
    const loops = elementLoops(kernel);
    const widths = takesVectors(kernel, loops) ? ([4, 1] as const) : ([1] as const);
    return widths.map((width) => ({ loops, width }));
  },
  cost: ({ loops, width }, sizeOf) => sizeOf(tripCount(loops)) / width,
  emit: (schedule, kernel) => [planElementwise(kernel, schedule)],
};
