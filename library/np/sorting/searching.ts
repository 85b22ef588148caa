import { subDims } from "../../../compiler/ir/dim.ts";
import { DTYPES, workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkChoice, checkFlag, checkOptions } from "../../core/arguments.ts";
import { cast, promote, resultType, toIndex, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { wrapPositions } from "../../indexing/positions.ts";
import { runFused } from "../../primitives/fused.ts";
import { checkReal, op, toScalar } from "../../primitives/pointwise.ts";
import { entriesAt, orderBy } from "../../primitives/sort.ts";
import { checkedBroadcast, mayMatch, narrow, reverse, unifyAxes } from "../../primitives/views.ts";
import { remainder } from "../elementwise/arithmetic.ts";
import { concatenate } from "../shapes/joining.ts";
import { ranksIn, type Side } from "./bisection.ts";
import { padIfEmpty } from "./compaction.ts";

const METHODS = ["scan", "scan_unrolled", "sort", "compare_all"] as const;

export interface SearchsortedOptions {
  /** Whether a value is inserted before equal ones ("left", the default) or after them ("right"). */
  readonly side?: Side;
  /** The indices that sort `a`, if it is not sorted. */
  readonly sorter?: TensorLike | null;
  /** Has no effect: every method uses binary search. */
  readonly method?: (typeof METHODS)[number];
}

function checkVector(caller: string, what: string, x: Tensor): Tensor {
  if (x.ndim === 1) return x;
  return fail("shape-mismatch", `The ${what} of ${caller} must have one axis, but got ${formatShape(x.shape)}.`);
}

/** Checks that `x` and `y` are vectors of the same length. */
function checkSameLength(caller: string, names: string, x: Tensor, y: Tensor): [Tensor, Tensor] {
  const shapes = [x.type.shape, y.type.shape];
  if (x.ndim !== 1 || !mayMatch(shapes[0], shapes[1]))
    shapeMismatch(caller, `${names} as vectors of one length`, shapes);
  return unifyAxes(x, [0], y, [0]);
}

/** Returns the int32 indices at which to insert the values `v` into the sorted vector `a`. */
export function searchsorted(a: TensorLike, v: TensorLike, options?: SearchsortedOptions): Tensor {
  const caller = "np.searchsorted";
  const { side = "left", sorter, method = "scan" } = checkOptions(caller, options, ["side", "sorter", "method"]);
  checkChoice(caller, "side", side, ["left", "right"]);
  checkChoice(caller, "method", method, METHODS);
  const [entries, queries] = promote(caller, [a, v]);
  checkVector(caller, "first argument", entries);
  if (sorter === undefined || sorter === null) return ranksIn(entries, queries, side);
  const [unsorted, order] = checkSameLength(caller, "a and sorter", entries, toIndex(caller, sorter));
  return ranksIn(entriesAt(unsorted, wrapPositions(order, order.type.shape[0])), queries, side);
}

export interface DigitizeOptions {
  /** Whether a bin includes its upper edge instead of its lower one. */
  readonly right?: boolean;
  readonly method?: SearchsortedOptions["method"] | null;
}

/** Returns the int32 index of the bin that each element falls in. The edges `bins` may ascend or descend. */
export function digitize(x: TensorLike, bins: TensorLike, options?: DigitizeOptions): Tensor {
  const caller = "np.digitize";
  const { right = false, method } = checkOptions(caller, options, ["right", "method"]);
  checkChoice(caller, "method", method ?? "scan", METHODS);
  const side = checkFlag(caller, "right", right) ? "left" : "right";
  const [queries, edges] = promote(caller, [x, bins]).map((operand) => checkReal(caller, operand));
  const [length] = checkVector(caller, "bins", edges).type.shape;
  const [first, last] = [0, subDims(length, 1)].map((at) => entriesAt(padIfEmpty(edges), toIndex(caller, at)));
  const rising = op("le", first, last);
  const ranks = ranksIn(op("select", rising, edges, reverse(edges, [0])), queries, side);
  return op("select", rising, ranks, op("sub", length, ranks));
}

export interface InterpOptions {
  /** The result before the first point. The default is that point's value. */
  readonly left?: TensorLike | "extrapolate" | null;
  /** The result after the last point. The default is that point's value. */
  readonly right?: TensorLike | "extrapolate" | null;
  /** Makes the function periodic. The points may then be in any order, and `left` and `right` are ignored. */
  readonly period?: TensorLike | null;
}

/** Sorts the points into one period, and adds a neighbour from the period before and one from the period after. */
function wrapAround(knots: Tensor, values: Tensor, period: Tensor): [Tensor, Tensor] {
  const phases = remainder(knots, period);
  const order = orderBy(0, [phases]);
  const xs = entriesAt(phases, order);
  const ys = entriesAt(values, order);
  const first = (a: Tensor): Tensor => narrow(a, 0, 0, 1);
  const last = (a: Tensor): Tensor => narrow(a, 0, subDims(a.type.shape[0], 1), 1);
  return [
    concatenate([op("sub", last(xs), period), xs, op("add", first(xs), period)]),
    concatenate([last(ys), ys, first(ys)]),
  ];
}

/** Evaluates, at each of `at`, the line through the two points around it, or through the nearest two. */
function alongSegments(at: Tensor, knots: Tensor, values: Tensor): Tensor[] {
  const last = subDims(knots.type.shape[0], 1);
  const upper = op("min", op("max", ranksIn(knots, at, "right"), 1), last);
  const lower = op("sub", upper, 1);
  const x0 = entriesAt(knots, lower);
  const y0 = entriesAt(values, lower);
  const x1 = entriesAt(knots, upper);
  const y1 = entriesAt(values, upper);
  const dx = op("sub", x1, x0);
  const dy = op("sub", y1, y0);
  // Points closer than the square of the dtype's precision count as one, so that no gradient overflows.
  const coincide = op("le", op("abs", dx), at.dtype === "float32" ? 2 ** -46 : 2 ** -104);
  // A knot must give its own value. At the last one, `y0 + dy` could round `y1` away, so measure from that end instead.
  const atEnd = op("eq", at, x1);
  const offset = op("sub", at, op("select", atEnd, x1, x0));
  const fraction = cast(op("div", offset, op("select", coincide, 1, dx)), values.dtype);
  // Nor may an infinite neighbour turn it into `0 * Infinity`.
  const rise = op("select", op("or", op("ne", offset, 0), op("is_finite", dy)), dy, 0);
  return [op("select", coincide, y0, op("add", op("select", atEnd, y1, y0), op("mul", fraction, rise)))];
}

/** Interpolates linearly between the points `(xp, fp)`, at each element of `x`. `xp` must be sorted. */
export function interp(x: TensorLike, xp: TensorLike, fp: TensorLike, options?: InterpOptions): Tensor {
  const caller = "np.interp";
  const { left, right, period } = checkOptions(caller, options, ["left", "right", "period"]);
  const dtype = resultType(caller, [x, xp, fp], "float");
  const wide = workingDType(dtype);
  const real = DTYPES[wide].kind === "float" ? wide : "float32";
  for (const operand of [x, xp]) checkReal(caller, toTensor(caller, operand));
  let at = toTensor(caller, x, real);
  let [knots, values] = checkSameLength(caller, "xp and fp", toTensor(caller, xp, real), toTensor(caller, fp, wide));
  if (knots.shape[0] === 0) fail("invalid-argument", `${caller} needs at least one point, but xp is empty.`);
  const periodic = period !== undefined && period !== null;
  if (periodic) {
    if (period === 0) fail("invalid-option", `The period of ${caller} cannot be 0.`);
    const span = op("abs", toScalar(caller, "period", period, real));
    at = remainder(at, span);
    [knots, values] = wrapAround(knots, values, span);
  }

  let [result] = runFused("interp", [at, knots, values], alongSegments);
  const last = subDims(knots.type.shape[0], 1);
  const ends = [
    ["left", left, "lt", 0],
    ["right", right, "gt", last],
  ] as const;
  for (const [name, given, beyond, position] of periodic ? [] : ends) {
    if (typeof given === "string") {
      checkChoice(caller, name, given, ["extrapolate"]);
      continue;
    }
    const end = toIndex(caller, position);
    const outside = given === undefined || given === null ? entriesAt(values, end) : toTensor(caller, given, wide);
    const isOutside = op(beyond, at, entriesAt(knots, end));
    result = op("select", isOutside, checkedBroadcast(caller, name, outside, at.type.shape), result);
  }
  return cast(result, dtype);
}
