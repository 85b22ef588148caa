import { ceilDivDims } from "../../ir/dim.ts";
import type { ScatterKernel } from "../../kernels/kernel.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import type { Store } from "../../loops/routine.ts";
import { DEFAULT_THREADS, type DispatchPlan } from "../family.ts";
import type { WgslWriter } from "../writer.ts";

// Updates of int64 that may collide. WGSL's atomics have 32 bits, so each combination is made of steps on single words.

/** Combines `value` into the words `low` and `high`. */
type Update = (w: WgslWriter, value: string, low: string, high: string) => void;

/** Whichever thread makes the low word wrap adds the carry. */
const add: Update = (w, value, low, high) => {
  const old = w.let(`atomicAdd(&${low}, ${value}.x)`);
  w.line(`atomicAdd(&${high}, ${value}.y + u32(${old} + ${value}.x < ${old}));`);
};

/**
 * A minimum or maximum takes two dispatches. The first decides the high word, and resets the low word wherever the
 * high word changes. In the second, the updates that have the winning high word combine their low words.
 */
const extreme = (beats: "<" | ">", atomic: string, worst: string): Update[] => [
  (w, value, low, high) => {
    w.line(`var seen = atomicLoad(&${high});`);
    w.block(`while (bitcast<i32>(${value}.y) ${beats} bitcast<i32>(seen))`, () => {
      const swap = w.let(`atomicCompareExchangeWeak(&${high}, seen, ${value}.y)`);
      w.line(`if (${swap}.exchanged) { atomicStore(&${low}, ${worst}); break; }`);
      w.line(`seen = ${swap}.old_value;`);
    });
  },
  (w, value, low, high) => w.line(`if (atomicLoad(&${high}) == ${value}.y) { ${atomic}(&${low}, ${value}.x); }`),
];

const PASSES: Record<string, Update[]> = {
  add: [add],
  min: extreme("<", "atomicMin", "0xffffffffu"),
  max: extreme(">", "atomicMax", "0u"),
};

function writeUpdate(
  w: WgslWriter,
  { buffer, index, value, condition = w.k.constant("bool", 1) }: Store,
  update: Update,
): void {
  w.bindingForms.set(buffer, "atomic");
  w.block(`if (${w.code(condition)})`, () => {
    const { name } = w.binding(buffer, true);
    const at = w.let(w.code(w.position(index, "first")));
    update(w, w.let(w.code(value)), `${name}[2i * ${at}]`, `${name}[2i * ${at} + 1i]`);
  });
}

export const combinesByWords = (combine: string): boolean => combine in PASSES;

/** The dispatches of a scatter whose combination `combinesByWords`. */
export function planByWords({ stores: [store] }: ScatterKernel, loops: readonly Loop[]): DispatchPlan[] {
  const count = tripCount(loops);
  const together = (update: Update): DispatchPlan => ({
    description: `${count} updates, one for each thread, a word at a time`,
    threads: DEFAULT_THREADS,
    groups: ceilDivDims(count, DEFAULT_THREADS),
    write(w) {
      const element = w.named(w.let(`group * ${DEFAULT_THREADS}i + thread`, "element"));
      w.returnUnlessBelow(element, count);
      w.setCounters(loops, element);
      writeUpdate(w, store, update);
    },
  });
  return PASSES[store.combine as string].map(together);
}
