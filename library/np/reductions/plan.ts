import { type DType, isInexact } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, pick } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkFlag, checkOptions, isPlainObject } from "../../core/arguments.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { op, toBool } from "../../primitives/pointwise.ts";
import { countAlong, identityOf, type ReductionKind, reduce, reducedAxes } from "../../primitives/reduce.ts";
import { broadcast, checkedBroadcast, mayMatch, reshape, restoreAxes, transpose } from "../../primitives/views.ts";
import type { ReduceOptions, SumOptions, VarianceOptions } from "./basic.ts";

// Reads the options that all reductions share: `axis`, `keepdims` and `where`.

export const mayBeNaN = ({ dtype }: Tensor): boolean => isInexact(dtype);

export const replacingNaN = (x: Tensor, value: number): Tensor =>
  mayBeNaN(x) ? op("select", op("is_nan", x), value, x) : x;

/** Reads the arguments after the tensor, which are either `(options)` or `(axis, options)`. */
export function readAxisOptions<T extends object>(
  caller: string,
  [first, second]: readonly unknown[],
  known: readonly (keyof T & string)[],
): Partial<T> {
  if (isPlainObject(first) && isPlainObject(second))
    fail("invalid-option", `${caller} takes one object of options, but got two.`);
  if (isPlainObject(first)) return checkOptions(caller, first as T, ["axis" as keyof T & string, ...known]);
  return { ...checkOptions(caller, second as T, known), axis: first };
}

/** Like `readAxisOptions`, and also accepts `keepdims`. */
export const readReduceOptions = <T extends ReduceOptions = SumOptions & VarianceOptions>(
  caller: string,
  rest: readonly unknown[],
  known: readonly NoInfer<keyof T & string>[],
): Partial<T> => readAxisOptions<T>(caller, rest, ["keepdims", ...known]);

/** Reads the common options of a reduction of `x`. Returns its axes, and helpers that apply `where` and `keepdims`. */
export function planReduction(
  caller: string,
  x: Tensor,
  { axis, keepdims = false, where }: ReduceOptions,
  skipNaN = false,
) {
  const { shape } = x.type;
  const axes = reducedAxes(caller, axis, x);
  const keep = checkFlag(caller, "keepdims", keepdims);
  const chosen =
    where === undefined ? undefined : checkedBroadcast(caller, "the option where", toBool(caller, where), shape);
  const numbers = skipNaN && mayBeNaN(x) ? op("not", op("is_nan", x)) : undefined;
  const mask = chosen && numbers ? op("and", chosen, numbers) : (chosen ?? numbers);
  return {
    axes,
    /** Replaces the excluded elements of `values` with the identity of `reduction`. */
    masked: (reduction: ReductionKind, values: Tensor): Tensor =>
      mask ? op("select", mask, values, identityOf(reduction, values.dtype)) : values,
    /** Returns the number of included elements. */
    count: (dtype: DType): Tensor =>
      mask ? cast(reduce("sum", cast(mask, "int32"), axes), dtype) : countAlong(x, axes, dtype),
    /** Applies `keepdims`. */
    finish: (result: Tensor): Tensor => (keep ? restoreAxes(result, shape, axes) : result),
  };
}

/** Broadcasts `weights` to the shape of `x`. They have that shape already, or the sizes of `axes` in that order. */
export function broadcastWeights(caller: string, weights: Tensor, x: Tensor, axes?: readonly number[]): Tensor {
  const own = weights.type.shape;
  const { shape } = x.type;
  if (mayMatch(own, shape)) return broadcast(weights, shape);
  if (!axes || !mayMatch(own, pick(shape, axes))) {
    return shapeMismatch(caller, "weights in the shape of the tensor, or of the option axis", [shape, own]);
  }
  const order = axesOf(axes).sort((i, j) => axes[i] - axes[j]);
  const spread = shape.map((size, axis) => (axes.includes(axis) ? size : 1));
  return broadcast(reshape(transpose(broadcast(weights, pick(shape, axes)), order), spread), shape);
}
