import { ceilDivDims, type Dim, productOf } from "../../ir/dim.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import { type Expr, reachable } from "../../loops/expr.ts";
import type { Variable } from "../../loops/index-math.ts";
import { extentOf } from "../../loops/loops.ts";
import type { TargetInfo } from "../../target.ts";
import { SATURATING_THREADS } from "../family.ts";

/**
 * A workgroup takes up to `rows` queries of one head, and divides its `threads` among those that there are. So one
 * schedule serves a prompt, whose neighbouring threads read the same key, and a token, whose keys are split among all
 * threads.
 */
interface Workgroup {
  readonly threads: number;
  readonly rows: number;
}

export interface AttentionSchedule extends Workgroup {
  /** The heads of the whole batch. */
  readonly heads: Dim;
  readonly queries: Dim;
  readonly keys: Dim;
  /** How many features of a key, and of a value, are read at once. */
  readonly keyLanes: 1 | 4;
  readonly valueLanes: 1 | 4;
  /** A thread sums this many columns of the values. Wider heads take several `panels`, each with its own workgroups. */
  readonly columns: number;
  readonly panels: number;
}

// 128 threads are the most that a device in compatibility mode has.
const WORKGROUPS: readonly Workgroup[] = [
  { threads: 128, rows: 16 },
  { threads: 64, rows: 32 },
  { threads: 64, rows: 4 },
];

/** The most features of a query, and the most sums, that a thread keeps in registers. */
export const MAX_FEATURES = 64;

// Loading its query and merging its sums with the others' cost a thread about as much as this many keys.
const SETUP_KEYS = 4;

function lanesOf(formula: Expr, { extent }: Variable): 1 | 4 {
  return (extent as number) % 4 === 0 && reachable([formula]).every(({ type }) => type !== "i64") ? 4 : 1;
}

export function attentionCandidates({ axes, formulas }: AttentionKernel, target: TargetInfo): AttentionSchedule[] {
  const width = axes.column.extent as number;
  const valueLanes = lanesOf(formulas.value, axes.column);
  const panels = Math.ceil(width / MAX_FEATURES);
  return WORKGROUPS.filter(({ threads }) => threads <= target.workgroupSize).map((workgroup) => ({
    ...workgroup,
    heads: extentOf([axes.batch, axes.keyHead, axes.member]),
    queries: axes.query.extent,
    keys: axes.key.extent,
    keyLanes: lanesOf(formulas.query, axes.depth) === 4 ? lanesOf(formulas.key, axes.depth) : 1,
    valueLanes,
    columns: Math.ceil(width / panels / valueLanes) * valueLanes,
    panels,
  }));
}

export const groupCount = ({ heads, queries, rows, panels }: AttentionSchedule): Dim =>
  productOf([heads, ceilDivDims(queries, rows), panels]);

export function attentionCost(schedule: AttentionSchedule, sizeOf: SizeEstimate): number {
  const { threads, rows, queries, keys, columns } = schedule;
  const threadsOfRow = Math.floor(threads / Math.max(Math.min(rows, sizeOf(queries)), 1));
  const stepsOfThread = Math.ceil(sizeOf(keys) / threadsOfRow) + SETUP_KEYS;
  // A symbolic number of queries is often 1, and then only the threads of one workgroup share the keys of a head.
  const tokenSteps = typeof queries === "number" ? 0 : sizeOf(keys) / threads;
  const running = Math.max(sizeOf(groupCount(schedule)) * threads, SATURATING_THREADS);
  return running * (stepsOfThread + tokenSteps) * columns;
}
