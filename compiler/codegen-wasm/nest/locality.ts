import { bytesPerElement } from "../../../runtime/arrays.ts";
import { estimateDim } from "../../ir/dim.ts";
import { expressionsOf, type Kernel } from "../../kernels/kernel.ts";
import { computedPositionsIn, type LoadExpr } from "../../loops/expr.ts";
import { strideOf } from "../../loops/index-math.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import type { NestSchedule } from "./schedule.ts";

// Finds the loop nests that would walk down the columns of a large matrix, and offers variants that read along its
// rows.

const CACHE = { lineBytes: 64, l1Bytes: 32 * 1024 };

// Shorter rows than this do not repay the loops around them.
const MIN_COLUMNS = { streamed: 64, transposed: 16 };

// With fewer rows, the processor prefetches each row as a stream of its own, so the plain nest is fast enough.
const MIN_STREAMED_ROWS = 16;

// The copies of more operands would not fit in L1 together.
const MAX_TRANSPOSED = 3;

/**
 * The loads of `kernel` that are contiguous `along` one loop, and reach another cache line with each trip `across` the
 * other.
 */
function loadsAcrossLines(kernel: Kernel, along: Loop, across: Loop): LoadExpr[] {
  return expressionsOf(kernel)
    .filter((expr) => expr.op === "load")
    .filter(({ buffer, index }) => {
      const stride = Math.abs(estimateDim(strideOf(index, across.variable) ?? 0));
      return strideOf(index, along.variable) === 1 && stride * bytesPerElement(buffer.dtype) >= CACHE.lineBytes;
    });
}

const exceedsL1 = (loops: readonly Loop[], { buffer }: LoadExpr): boolean =>
  estimateDim(tripCount(loops)) * bytesPerElement(buffer.dtype) > CACHE.l1Bytes;

/** `schedule` as `streamed.ts` runs it, if it reduces the columns of a large matrix. */
function streamed(kernel: Kernel, schedule: NestSchedule): NestSchedule | undefined {
  const { outer, inner, outerSteps, innerSteps } = schedule;
  const columns = outer.at(-1);
  if (!columns || inner.length !== 1 || innerSteps[0] > 1) return undefined;
  const [rows] = inner;
  if (estimateDim(columns.extent) < MIN_COLUMNS.streamed || estimateDim(rows.extent) < MIN_STREAMED_ROWS)
    return undefined;
  if (kernel.stores.some(({ inner, index }) => inner && strideOf(index, columns.variable) !== 1)) return undefined;
  // Math functions take longer than memory does, and the plain nest keeps their results for its next sweep.
  if (expressionsOf(kernel).some(({ op, variables }) => op === "call" && variables.has(rows.variable)))
    return undefined;
  if (!loadsAcrossLines(kernel, columns, rows).some((load) => exceedsL1([rows, columns], load))) return undefined;
  // Several rows at once already hide the latency, and two vectors of each fit the registers.
  return { ...schedule, outerSteps: outerSteps.with(0, Math.min(outerSteps[0], 8)), streamed: true };
}

/** `schedule` as `transposed.ts` runs it, if it is a large map that writes rows and reads columns. */
function transposed(kernel: Kernel, schedule: NestSchedule): NestSchedule | undefined {
  const { outer } = schedule;
  const columns = outer.at(-1);
  if (kernel.kind !== "map" || !columns || estimateDim(columns.extent) < MIN_COLUMNS.transposed) return undefined;
  if (!kernel.stores.every(({ index }) => strideOf(index, columns.variable) === 1)) return undefined;
  for (const rows of outer.slice(0, -1)) {
    const loads = loadsAcrossLines(kernel, rows, columns)
      .filter((load) => computedPositionsIn(load.index).length === 0 && exceedsL1(outer, load))
      .slice(0, MAX_TRANSPOSED);
    if (loads.length === 0 || estimateDim(rows.extent) < MIN_COLUMNS.transposed) continue;
    const batch = outer.filter((loop) => loop !== rows && loop !== columns);
    return { ...schedule, outer: [...batch, rows, columns], transposed: loads };
  }
  return undefined;
}

/** The variant of `schedule` that reads memory in order, if there is one. */
export const localVariant = (kernel: Kernel, schedule: NestSchedule): NestSchedule | [] =>
  streamed(kernel, schedule) ?? transposed(kernel, schedule) ?? [];
