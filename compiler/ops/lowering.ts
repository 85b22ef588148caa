import { elementCount } from "../../runtime/arrays.ts";
import { isStatic, type Shape } from "../ir/types.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import type { Expr, Reducer, ScalarType } from "../loops/expr.ts";
import type { Index } from "../loops/index-math.ts";

/** One place in an op's loops. */
export interface Point {
  /** The position in the result. */
  readonly index: readonly Index[];
  /** The position in the axes that are reduced. */
  readonly inner: readonly Index[];
  /** An element of an operand. Whether that is a load or more arithmetic is for fusion to decide. */
  read(operand: number, index: readonly Index[]): Expr;
}

/** Each element of the result is a function of a few elements of the operands. */
export interface ElementLowering {
  readonly kind: "element";
  /** The operands that may have an element read more than once. */
  readonly repeats?: readonly number[];
  at(k: ExprBuilder, point: Point): Expr;
}

/** Each element of the result combines values over the axes `over`, through `k.reduce`. */
export interface ReduceLowering {
  readonly kind: "reduce";
  readonly over: Shape;
  at(k: ExprBuilder, point: Point): Expr;
}

/** Each element of the result is a sum of products over the axes `over`. */
export interface ContractionLowering {
  readonly kind: "contraction";
  /** The result's shape, with axes split where the factors treat the parts differently. */
  readonly shape: Shape;
  readonly over: Shape;
  /** Set when the first factor is read in windows whose taps each hold only a few neighbouring elements. */
  readonly shortRuns?: boolean;
  /** Set when each channel of the second factor meets only its own channel of the first. */
  readonly depthwise?: boolean;
  factors(point: Point): [Expr, Expr];
}

/** What a schedule works out in the course of an attention, and puts into its formulas. */
export interface AttentionUnknowns {
  /** The dot product of a query and a key. */
  readonly product: Expr;
  /** The exponential of a score less the greatest of its row. In a row of -Infinity it is 0. */
  readonly power: Expr;
  /** The sum of the powers of a row. */
  readonly total: Expr;
  /** The sum of the values, each times its weight. */
  readonly sum: Expr;
}

export interface AttentionFormulas {
  readonly query: Expr;
  readonly key: Expr;
  readonly value: Expr;
  /** From `product`, in which it is monotonic. */
  readonly score: Expr;
  /** From `power` and `total`. */
  readonly weight: Expr;
  /** From `sum`. */
  readonly result: Expr;
  /** The position of the query among the keys. It is set if keys may be hidden, and those whose power is 0 may be left out. */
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
  at(k: ExprBuilder, point: Point, unknowns: AttentionUnknowns): AttentionFormulas;
}

/** One value, and where in the result it goes. */
export interface Placement {
  readonly target: readonly Index[];
  readonly value: Expr;
  readonly condition?: Expr;
}

/** One loop nest that writes into part of the result. */
export interface Write {
  readonly shape: Shape;
  /** How a value joins what is there; without one, it replaces it. */
  readonly combine?: Reducer;
  /** Set when two points may write to one place. The last one then wins, unless there is a `combine`. */
  readonly collides?: boolean;
  /** A point may write to several places, which then share their arithmetic. */
  at(k: ExprBuilder, point: Point): Placement | readonly Placement[];
}

/** For each point of `shape`, a loop that carries a total and writes at each step. The step is the point's `inner[0]`. */
export interface Runs {
  readonly shape: Shape;
  readonly totalType: ScalarType;
  at(
    k: ExprBuilder,
    point: Point,
  ): { length: Expr; initial: number; next(total: Expr): Expr; target: readonly Index[]; value(total: Expr): Expr };
}

/** The result starts as a copy of the operand `base`, if there is one, and is then written to in pieces. */
export interface WritesLowering {
  readonly kind: "writes";
  readonly base?: number;
  readonly writes: readonly Write[];
  readonly runs?: Runs;
  /** The same result element by element. That does more work, but in one kernel, and can be inlined. */
  readonly asElements?: ElementLowering;
}

/** The result is the first operand. The call fails if `flags` is not 0 at some point of `over`. `kernels/routines/log.ts` adds what is logged. */
export interface CheckLowering {
  readonly kind: "check";
  readonly over: Shape;
  flags(k: ExprBuilder, point: Point): Expr;
}

/** An op as loops, in a form that no target has shaped yet. */
export type Lowering =
  ElementLowering | ReduceLowering | ContractionLowering | AttentionLowering | WritesLowering | CheckLowering;

/** A loop keeps tensors of up to this many elements in locals. Beyond four vectors' worth, kernels that work in vectors are quicker. */
export const MOST_LOCALS = 16;

export function fitsLocals(shape: Shape): boolean {
  return isStatic(shape) && elementCount(shape) <= MOST_LOCALS;
}
