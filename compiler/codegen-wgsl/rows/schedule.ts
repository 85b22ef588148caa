import { estimateDim } from "../../ir/dim.ts";
import { expressionsOf, indicesOf, type Kernel, reductionsOf } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import type { Expr } from "../../loops/expr.ts";
import { strideOf } from "../../loops/index-math.ts";
import { byStride, type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import type { TargetInfo } from "../../target.ts";
import { DEFAULT_THREADS, nextPowerOfTwo, SATURATING_THREADS } from "../family.ts";
import { reducesInSubgroups } from "../subgroups.ts";
import { MIN_SUBGROUP_TEAM, type Teams } from "../teams.ts";

/**
 * A thread with at most this many elements keeps them in registers, so softmax and layer norm read memory once. 9 is
 * a 3 × 3 window.
 */
export const MAX_IN_REGISTERS = 9;
// Where rows are adjacent in memory, this many neighbours make a whole transaction.
const ROWS_ABREAST = 16;
// Threads that each walk a row of their own still share transactions, if those rows are no longer than this.
const SHORT_ROW = 32;
// What a term costs when a team's barriers are added to it, and when most threads are idle or each reads far from the
// next.
const SLOWDOWN = { team: 2, subgroups: 1.5, poorUse: 4 };

export interface RowsSchedule {
  readonly outer: readonly Loop[];
  readonly inner: readonly Loop[];
  readonly teams: Teams;
}

export const variesInRow = ({ inner }: Kernel, expr: Expr): boolean =>
  inner.some((variable) => expr.variables.has(variable));

/**
 * The candidates are one thread for each row and, unless rows are very short, a team that leaves about four elements
 * to each thread. The team may use subgroups.
 */
export function rowsCandidates(kernel: Kernel, { workgroupSize, features }: TargetInfo): RowsSchedule[] {
  const { stores } = kernel;
  const expressions = expressionsOf(kernel);
  const indices = indicesOf(expressions, stores);
  const loads = expressions.filter((expr) => expr.op === "load").filter((load) => variesInRow(kernel, load));
  // The load that changes with the most counters is the one that is read from memory, not from a cache.
  const [walked] = loads.toSorted((a, b) => b.variables.size - a.variables.size);
  const outer = mergeLoops(byStride(kernel.outer, stores[0].index), indices);
  const inner = mergeLoops(byStride(kernel.inner, walked?.index), indices);
  const adjacent = !walked || outer.length === 0 || strideOf(walked.index, inner[inner.length - 1].variable) === 1;
  const abreast = adjacent ? 1 : Math.min(nextPowerOfTwo(estimateDim(tripCount(outer))), ROWS_ABREAST);
  const teamSize = Math.min(nextPowerOfTwo(estimateDim(tripCount(inner)) / 4), workgroupSize / abreast);
  const choices = [...new Set([1, teamSize])].map(
    (size): Teams => ({ size, count: Math.max(DEFAULT_THREADS / size, abreast), adjacent }),
  );
  const suitsSubgroups = abreast === 1 && teamSize >= MIN_SUBGROUP_TEAM;
  if (features.subgroups && suitsSubgroups && reductionsOf(kernel).every(reducesInSubgroups))
    choices.push({ size: teamSize, count: 1, adjacent, subgroups: true });
  return choices.map((teams) => ({ outer, inner, teams }));
}

export function rowsCost({ outer, inner, teams }: RowsSchedule, sizeOf: SizeEstimate): number {
  const rows = sizeOf(tripCount(outer));
  const length = sizeOf(tripCount(inner));
  if (teams.size > 1) return rows * length * (teams.subgroups ? SLOWDOWN.subgroups : SLOWDOWN.team);
  const suitsOneThread =
    length <= MAX_IN_REGISTERS || (rows >= SATURATING_THREADS && (!teams.adjacent || length <= SHORT_ROW));
  return rows * length * (suitsOneThread ? 1 : SLOWDOWN.poorUse);
}
