import { ceilDivDims, exactQuotient } from "../ir/dim.ts";
import { expressionsOf, indicesOf, type Kernel } from "../kernels/kernel.ts";
import { byStride, type Loop, mergeLoops, tripCount } from "../loops/loops.ts";
import { type DispatchPlan, USUAL_THREADS } from "./plan.ts";
import { writeStores } from "./stores.ts";
import { isAligned } from "./writer.ts";

/** Whether each thread can take four steps of the last loop, and store whole vectors. */
function takesVectors({ kind, stores }: Kernel, loops: readonly Loop[]): boolean {
  const last = loops.at(-1);
  if (
    !last ||
    kind === "scatter" ||
    !stores.every((store) => !store.condition && !store.combine && isAligned(store.index, last.variable))
  )
    return false;
  // A buffer is a whole number of vectors, so a loop that fills one may run past its end.
  const fillsBuffers = loops.length === 1 && stores.every(({ buffer }) => buffer.size === last.extent);
  return fillsBuffers || exactQuotient(last.extent, 4) !== undefined;
}

/** A thread for each element of a kernel that reduces nothing, or for each four. */
export function planElementwise(kernel: Kernel): DispatchPlan {
  const { stores, builder: k } = kernel;
  const expressions = expressionsOf(kernel);
  const loops = mergeLoops(byStride(kernel.outer, stores[0].index), indicesOf(expressions, stores));
  const lanes =
    !expressions.some(({ type }) => type === "i64") && takesVectors(kernel, loops)
      ? loops[loops.length - 1].variable
      : undefined;
  const width = lanes ? 4 : 1;
  const count = tripCount(loops);
  return {
    description: `${count} elements, ${lanes ? "a vec4" : "one"} for each thread`,
    threads: USUAL_THREADS,
    groups: ceilDivDims(count, USUAL_THREADS * width),
    write(w) {
      w.lanes = lanes;
      for (const access of [...expressions.filter((expr) => expr.op === "load"), ...stores]) {
        if (lanes && isAligned(access.index, lanes)) w.forms.set(access.buffer, "wide");
      }
      for (const { buffer, combine } of stores) if (kernel.kind === "scatter" && combine) w.forms.set(buffer, "atomic");
      const element = w.named(w.let(`(group * ${USUAL_THREADS}i + thread)${lanes ? " * 4i" : ""}`, "element"));
      w.line(`if (${w.code(k.compare("ge", element, w.size(count)))}) { return; }`);
      w.locate(loops, element);
      writeStores(w, stores);
    },
  };
}
