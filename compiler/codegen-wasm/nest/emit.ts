import { addDims, type Dim, mulDims } from "../../ir/dim.ts";
import { type Kernel, reductionsOf } from "../../kernels/kernel.ts";
import { type Expr, newBuffer, reachable } from "../../loops/expr.ts";
import { type Loop, tripCount, tripIndex } from "../../loops/loops.ts";
import { type Store, storeRoots } from "../../loops/routine.ts";
import { emitStore } from "../accesses.ts";
import type { Emitter } from "../emitter.ts";
import { emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { emitShared } from "../sharing.ts";
import { emitReduction } from "./reduction.ts";
import type { NestSchedule } from "./schedule.ts";

/** For each sweep along a row, the costly values that it is the first to need and that a later sweep needs again. */
function worthKeeping(kernel: Kernel, sweeps: readonly (readonly Expr[])[]): Expr[][] {
  const inRow = (expr: Expr): boolean => kernel.inner.some((variable) => expr.variables.has(variable));
  const first = new Map<Expr, number>();
  const kept = new Set<Expr>();
  for (const [sweep, roots] of sweeps.entries()) {
    for (const expr of reachable(roots, (inside) => !inRow(inside) || first.has(inside))) {
      if (expr.op !== "call" || expr.type !== "f32" || !inRow(expr)) continue;
      if (first.has(expr)) kept.add(expr);
      else first.set(expr, sweep);
    }
  }
  return sweeps.map((_, sweep) => [...kept].filter((expr) => first.get(expr) === sweep));
}

/** Runs `body` inside `loops`, the last of them with `steps`. */
function emitSweep(
  e: Emitter,
  loops: readonly Loop[],
  steps: readonly number[],
  body: () => void,
  subranges: readonly (LoopRange | undefined)[] = [],
): void {
  const last = loops.at(-1);
  emitLoops(
    e,
    loops.slice(0, -1),
    last ? () => emitLoop(e, last, steps, body, subranges[loops.length - 1]) : body,
    subranges,
  );
}

/** Emits `kernel` as loops. Gives the number of bytes that it needs at `work`. */
export function emitNest(e: Emitter, kernel: Kernel, schedule: NestSchedule, work: Expr): Dim {
  const { k } = e;
  const { outer, inner, outerSteps, innerSteps } = schedule;
  const reductions = reductionsOf(kernel);
  const rowStores = kernel.stores.filter((store) => store.inner);
  const sweeps = [...reductions.map(({ body }) => [body]), rowStores.flatMap(storeRoots)];

  // Such as the exponentials of a softmax, which are summed and then scaled. With rows in lanes they are worked out again.
  let workBytes: Dim = 0;
  const keeping = (outerSteps[0] > 1 ? sweeps.map(() => []) : worthKeeping(kernel, sweeps)).map((values) =>
    values.map((value): Store => {
      const buffer = newBuffer("float32", tripCount(inner));
      e.setPointer(buffer, k.add(work, e.size(workBytes)));
      workBytes = addDims(workBytes, mulDims(buffer.size, 4));
      return { buffer, index: tripIndex(inner), value };
    }),
  );
  const keptBefore = (sweep: number): Map<Expr, Expr> =>
    new Map(
      keeping
        .slice(0, sweep)
        .flatMap((stores) => stores.map(({ buffer, index, value }) => [value, k.load(buffer, index)])),
    );
  const storeAll = (stores: readonly Store[]): void => {
    for (const store of stores) emitStore(e, store);
  };

  const point = (): void => {
    for (const [sweep, reduction] of reductions.entries()) {
      e.replacing(keptBefore(sweep), () =>
        emitReduction(e, reduction, inner, innerSteps, () => storeAll(keeping[sweep])),
      );
    }
    storeAll(kernel.stores.filter((store) => !store.inner));
    if (rowStores.length === 0) return;
    e.replacing(keptBefore(reductions.length), () => emitSweep(e, inner, innerSteps, () => storeAll(rowStores)));
  };
  const shared = outer.map(({ extent }, i) => ({ extent, step: i === outer.length - 1 ? outerSteps[0] : 1 }));
  emitShared(e, shared, (subranges) => emitSweep(e, outer, outerSteps, point, subranges));
  return workBytes;
}
