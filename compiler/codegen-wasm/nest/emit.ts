import { bytesPerElement } from "../../../runtime/arrays.ts";
import { type Dim, mulDims, provablyAtMost } from "../../ir/dim.ts";
import { type Kernel, reductionsOf } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, isFloatType, newBuffer, reachable } from "../../loops/expr.ts";
import { addIndex, atomIndex, scaleIndex, strideOf } from "../../loops/index-math.ts";
import { type Loop, tripCount, tripIndex } from "../../loops/loops.ts";
import { type Store, storeRoots } from "../../loops/routine.ts";
import { emitStore } from "../accesses.ts";
import type { Emitter } from "../emitter.ts";
import { emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { emitShared } from "../sharing.ts";
import { emitReduction } from "./reduction.ts";
import type { NestSchedule } from "./schedule.ts";

// Rows in lanes keep this many values at most, which stay in L2. Longer ones work them out again.
const MOST_INTERLEAVED = 2 ** 16;

/** Whether `expr` takes longer to work out, along the loop `last`, than to store and load. */
function isCostly(expr: Expr, last: Loop): boolean {
  if (!isFloatType(expr.type) || !expr.variables.has(last.variable)) return false;
  if (expr.op !== "load") return expr.op === "call" || expr.op === "sqrt" || expr.op === "div";
  return strideOf(expr.index, last.variable) !== 1;
}

/** For each sweep along a row, the costly values that it is the first to need and that a later sweep needs again. */
function worthKeeping(kernel: Kernel, last: Loop, sweeps: readonly (readonly Expr[])[]): Expr[][] {
  const inRow = (expr: Expr): boolean => kernel.inner.some((variable) => expr.variables.has(variable));
  const first = new Map<Expr, number>();
  const kept = new Set<Expr>();
  for (const [sweep, roots] of sweeps.entries()) {
    for (const expr of reachable(roots, (inside) => !inRow(inside) || first.has(inside))) {
      if (!inRow(expr) || !isCostly(expr, last)) continue;
      if (first.has(expr)) kept.add(expr);
      else first.set(expr, sweep);
    }
  }
  return sweeps.map((_, sweep) => [...kept].filter((expr) => first.get(expr) === sweep));
}

/** Runs `body` inside `loops`, the last of them with `steps`. */
export function emitSweep(
  e: Emitter,
  loops: readonly Loop[],
  steps: readonly number[],
  body: (counter?: Expr) => void,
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

  // Such as the exponentials of a softmax, which are summed and then scaled. Rows that are in lanes are kept interleaved.
  const [width] = outerSteps;
  const rowsInLanes = width > 1 ? outer[outer.length - 1] : undefined;
  const position = tripIndex(inner);
  const index = rowsInLanes ? addIndex(scaleIndex(position, width), atomIndex(rowsInLanes.variable)) : position;
  const size = mulDims(tripCount(inner), width);
  const fits = !rowsInLanes || provablyAtMost(size, MOST_INTERLEAVED);
  const kept = fits ? worthKeeping(kernel, rowsInLanes ?? inner[inner.length - 1], sweeps) : sweeps.map(() => []);
  const keeping = kept.map((values) =>
    values.map((value): Store => ({ buffer: newBuffer(DTYPE_OF[value.type], size), index, value })),
  );
  const buffers = keeping.flat().map(({ buffer }) => buffer);
  const elementBytes = buffers.some(({ dtype }) => dtype === "float64") ? 8 : 4;
  const keptBefore = (sweep: number): Map<Expr, Expr> =>
    new Map(
      keeping
        .slice(0, sweep)
        .flatMap((stores) => stores.map(({ buffer, index, value }) => [value, k.load(buffer, index)])),
    );
  const storeAll = (stores: readonly Store[]): void => {
    for (const store of stores) emitStore(e, store);
  };

  const point = (firstRow?: Expr): void => {
    for (const [i, buffer] of buffers.entries()) {
      const address = k.add(work, e.bytes(mulDims(size, elementBytes * i)));
      e.setPointer(
        buffer,
        rowsInLanes && firstRow ? k.sub(address, k.mul(firstRow, bytesPerElement(buffer.dtype))) : address,
      );
    }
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
  return mulDims(size, elementBytes * buffers.length);
}
