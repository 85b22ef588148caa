import { elementCount } from "../../runtime/arrays.ts";
import { isStatic, type Shape } from "../ir/types.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import type { Expr, Reducer, ScalarType } from "../loops/expr.ts";
import type { Index } from "../loops/index-math.ts";

// What an op's `lower` rule returns: the op as a formula for one element of its result. That of a matrix transpose is
//
//   { kind: "element", at: (k, { index: [i, j], read }) => read(0, [j, i]) }
//
// A lowering fixes no loop order, tiling or target. Fusion composes these formulas into kernels.

/** One iteration of an op's loop nest. */
export interface LoopPoint {
  /** The position in the result. */
  readonly index: readonly Index[];
  /** The position in the axes that are reduced. */
  readonly inner: readonly Index[];
  /** Returns an element of an operand. Fusion decides whether that is a load or the producer's formula, inlined. */
  read(operand: number, index: readonly Index[]): Expr;
}

/** Each element of the result is a function of a few elements of the operands. */
export interface ElementLowering {
  readonly kind: "element";
  /** The operands that may have an element read more than once. */
  readonly repeats?: readonly number[];
  at(k: ExprBuilder, point: LoopPoint): Expr;
}

/** Each element of the result combines values over the axes `over`, through `k.reduce`. */
export interface ReduceLowering {
  readonly kind: "reduce";
  readonly over: Shape;
  at(k: ExprBuilder, point: LoopPoint): Expr;
}

/** Each element of the result is a sum of products over the axes `over`. */
export interface ContractionLowering {
  readonly kind: "contraction";
  /** The result's shape, with axes split where the factors treat the parts differently. */
  readonly shape: Shape;
  readonly over: Shape;
  /**
   * Set when the first factor is read only a few neighbouring elements at a time, as in a convolution of an RGB image.
   */
  readonly shortRuns?: boolean;
  /** Set when each channel of the second factor meets only its own channel of the first. */
  readonly depthwise?: boolean;
  factors(point: LoopPoint): [Expr, Expr];
}

/**
 * Placeholders for the intermediate values of attention, which the schedule computes and substitutes into the formulas.
 */
export interface AttentionIntermediates {
  /** The dot product of a query and a key. */
  readonly product: Expr;
  /**
   * `exp(score - max)`, where `max` is the greatest score in the row. It is 0 if all scores in the row are -Infinity.
   */
  readonly power: Expr;
  /** The sum of `power` over a row. */
  readonly total: Expr;
  /** The sum of the values, each times its weight. */
  readonly sum: Expr;
}

/** The parts of attention that depend on its operands and attributes, as expressions for one query and one key. */
export interface AttentionFormulas {
  readonly query: Expr;
  readonly key: Expr;
  readonly value: Expr;
  /** The scaled and masked score. It is a monotonic function of `product`. */
  readonly score: Expr;
  /** The softmax weight, as a function of `power` and `total`. */
  readonly weight: Expr;
  /** An element of the result, as a function of `sum`. */
  readonly result: Expr;
  /**
   * The position of the query among the keys. It is set only if keys can be masked and the schedule may skip those
   * whose `power` is 0.
   */
  readonly diagonal?: Expr;
}

/** Two products with a softmax between them. */
export interface AttentionLowering {
  readonly kind: "attention";
  /** `[batch, keyHeads, group, queries, width]`. */
  readonly shape: Shape;
  /** `[keys, depth]`. */
  readonly over: Shape;
  /** The operands that are broadcast over the scores. The others are copied, packed or streamed about once. */
  readonly repeats: readonly number[];
  at(k: ExprBuilder, point: LoopPoint, unknowns: AttentionIntermediates): AttentionFormulas;
}

/** One value, and where in the result it goes. */
export interface Placement {
  readonly target: readonly Index[];
  readonly value: Expr;
  readonly condition?: Expr;
}

/** One loop nest that writes into part of the result. */
export interface WriteLoop {
  readonly shape: Shape;
  /** How to combine a value with the element that is already there. By default the value replaces it. */
  readonly combine?: Reducer;
  /** Set when two points may write to one place. The last one then wins, unless there is a `combine`. */
  readonly collides?: boolean;
  /** A point may write to several places, which then share their arithmetic. */
  at(k: ExprBuilder, point: LoopPoint): Placement | readonly Placement[];
}

/**
 * For each point of `shape`, a sequential loop that keeps a running total and stores a value on every iteration, as
 * `cumsum` does. The loop's counter is `inner[0]`.
 */
export interface RunningTotalLoop {
  readonly shape: Shape;
  readonly totalType: ScalarType;
  at(
    k: ExprBuilder,
    point: LoopPoint,
  ): { length: Expr; initial: number; next(total: Expr): Expr; target: readonly Index[]; value(total: Expr): Expr };
}

/** The result starts as a copy of the operand `base`, if there is one, and is then written to in pieces. */
export interface WritesLowering {
  readonly kind: "writes";
  readonly base?: number;
  readonly writes: readonly WriteLoop[];
  readonly runs?: RunningTotalLoop;
  /** An alternative lowering, element by element. It does more work, but takes one kernel and can be inlined. */
  readonly asElements?: ElementLowering;
}

/**
 * The result is the first operand. The call fails if `flags` is not 0 at some point of `over`.
 * `kernels/routines/log.ts` adds what is logged.
 */
export interface CheckLowering {
  readonly kind: "check";
  readonly over: Shape;
  flags(k: ExprBuilder, point: LoopPoint): Expr;
}

/** An op as loops, in a form that no target has shaped yet. */
export type Lowering =
  ElementLowering | ReduceLowering | ContractionLowering | AttentionLowering | WritesLowering | CheckLowering;

/**
 * A loop keeps tensors of up to this many elements in local variables. Above four vectors' worth, vectorized kernels
 * are faster.
 */
export const MAX_LOCAL_ELEMENTS = 16;

export function fitsLocals(shape: Shape): boolean {
  return isStatic(shape) && elementCount(shape) <= MAX_LOCAL_ELEMENTS;
}
