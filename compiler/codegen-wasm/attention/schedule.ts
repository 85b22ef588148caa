import { mulDims } from "../../ir/dim.ts";
import type { AttentionAxes, AttentionKernel, Program } from "../../kernels/kernel.ts";
import type { SizeEstimate, Threshold } from "../../kernels/scheduling.ts";
import { attentionTerms } from "../../kernels/work.ts";
import { type Expr, isWideType, reachable } from "../../loops/expr.ts";
import type { Variable } from "../../loops/index-math.ts";
import { TERM_COST } from "../family.ts";
import { LANES } from "../instructions.ts";
import { takesTileFamily } from "../product/tile-family.ts";
import { floatTileRows, TILE } from "../product/tiles.ts";

export interface AttentionSchedule {
  /** Whether the keys and values of a head are `packed` for the product's tiles, or `streamed` in place. */
  readonly method: "packed" | "streamed";
  /** How many rows of scores are computed together. */
  readonly rows: number;
  /** Whether the host picks the shape of the tiles. The rows stay, since they decide which keys are skipped. */
  readonly usesTileFamily?: boolean;
  readonly axes: AttentionAxes;
}

// Packing a head takes about as long as the tiles save on this many queries.
const MIN_PACKED_QUERIES = 8;

// A streamed term takes about this many times as long as one in a tile.
const STREAMED_SLOWDOWN = 1.5;

/** Whether `expr` can be vectorized along `variable` without 64-bit lanes. */
export const fitsLanes = (expr: Expr, variable: Variable): boolean =>
  !reachable([expr]).some(({ type, variables }) => isWideType(type) && variables.has(variable));

export function attentionCandidates({ axes, formulas }: AttentionKernel, program: Program): AttentionSchedule[] {
  const usesTileFamily = takesTileFamily(program, axes.query.extent);
  const packed: AttentionSchedule = { method: "packed", rows: floatTileRows(program.target), usesTileFamily, axes };
  const fillsVectors = (expr: Expr, variable: Variable): boolean =>
    (variable.extent as number) % LANES === 0 && fitsLanes(expr, variable);
  if (!fillsVectors(formulas.key, axes.depth) || !fillsVectors(formulas.value, axes.column)) return [packed];
  // Divide the heads of a group into as few equal tiles as possible.
  const group = typeof axes.member.extent === "number" ? Math.max(axes.member.extent, 1) : 1;
  const rows = Math.ceil(group / Math.ceil(group / TILE.rows));
  return [packed, { method: "streamed", rows, axes }];
}

export function attentionCost({ method, axes }: AttentionSchedule, sizeOf: SizeEstimate): number {
  return sizeOf(attentionTerms({ axes })) * TERM_COST * (method === "packed" ? 1 : STREAMED_SLOWDOWN);
}

export const attentionThreshold = ({ method, axes }: AttentionSchedule): Threshold | undefined =>
  method === "packed" ? { size: axes.query.extent, least: MIN_PACKED_QUERIES } : undefined;

export function describeAttention({ method, rows, axes }: AttentionSchedule): string {
  const scores = `${mulDims(axes.member.extent, axes.query.extent)} × ${axes.key.extent}`;
  return `attention of ${scores} for each key head, ${rows} at a time over ${method} keys`;
}
