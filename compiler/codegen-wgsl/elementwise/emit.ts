import { ceilDivDims, exactQuotient } from "../../ir/dim.ts";
import { expressionsOf, indicesOf, type Kernel } from "../../kernels/kernel.ts";
import { byStride, type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import { DEFAULT_THREADS, type DispatchPlan } from "../family.ts";
import { writeStores } from "../stores.ts";
import { isAligned } from "../writer.ts";

export interface ElementwiseSchedule {
  readonly loops: readonly Loop[];
  /** How many steps of the last loop a thread takes. */
  readonly width: 1 | 4;
}

/** The outer loops of `kernel`, merged where they can be, in the order in which its result lies in memory. */
export const elementLoops = (kernel: Kernel): Loop[] =>
  mergeLoops(byStride(kernel.outer, kernel.stores[0].index), indicesOf(expressionsOf(kernel), kernel.stores));

export function planElementwise(kernel: Kernel, { loops, width }: ElementwiseSchedule): DispatchPlan {
  const { stores } = kernel;
  const expressions = expressionsOf(kernel);
  const lanes = width > 1 ? loops[loops.length - 1].variable : undefined;
  const count = tripCount(loops);
  return {
    description: `${count} elements, ${lanes ? "a vec4" : "one"} for each thread`,
    threads: DEFAULT_THREADS,
    groups: ceilDivDims(count, DEFAULT_THREADS * width),
    write(w) {
      w.lanes = lanes;
      w.staysInLoops = exactQuotient(count, width) !== undefined;
      for (const access of [...expressions.filter((expr) => expr.op === "load"), ...stores]) {
        if (lanes && isAligned(access.index, lanes) && !w.packed.has(access.buffer))
          w.bindingForms.set(access.buffer, "wide");
      }
      for (const { buffer, combine } of stores)
        if (kernel.kind === "scatter" && combine) w.bindingForms.set(buffer, "atomic");
      const element = w.named(w.let(`(group * ${DEFAULT_THREADS}i + thread)${lanes ? " * 4i" : ""}`, "element"));
      w.returnUnlessBelow(element, count);
      w.setCounters(loops, element);
      writeStores(w, stores);
    },
  };
}
