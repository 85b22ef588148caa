import { type Dim, provablyAtMost, subDims } from "../../compiler/ir/dim.ts";
import { DTYPES, type DType, isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkAxis, checkFlag, checkInteger, checkOptions, checkSize } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { bitcast, cast, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { runFused } from "../primitives/fused.ts";
import { checkReal, op } from "../primitives/pointwise.ts";
import { orderBy, permuteAlong, sortedBy } from "../primitives/sort.ts";
import { mayMatch, narrow, unifyAxes } from "../primitives/views.ts";

export interface SortKeyValOptions {
  /** The axis to sort along: the last by default. */
  readonly dimension?: number;
  /** Has no effect: the sort is always stable. */
  readonly isStable?: boolean;
}

export interface LaxSortOptions extends SortKeyValOptions {
  /** How many operands are keys. Each breaks the ties of those before it. The default is 1. */
  readonly numKeys?: number;
}

function sortTogether(caller: string, operands: readonly TensorLike[], options: LaxSortOptions): Tensor[] {
  const { dimension = -1, isStable = true, numKeys = 1 } = options;
  checkFlag(caller, "isStable", isStable);
  if (checkInteger(caller, "numKeys", numKeys) < 1 || numKeys > operands.length) {
    fail("invalid-option", `The numKeys of ${caller} must be from 1 to ${operands.length}, but got ${numKeys}.`);
  }
  const given = operands.map((operand) => toTensor(caller, operand));
  const { shape } = given[0].type;
  const axis = checkAxis(caller, dimension, shape.length);
  if (given.length === 1) return [sortedBy(axis, given[0])];
  const axes = axesOf(shape);
  const tensors = given.map((x) => {
    if (!mayMatch(shape, x.type.shape)) shapeMismatch(caller, "operands of one shape", [shape, x.type.shape]);
    return unifyAxes(given[0], axes, x, axes)[1];
  });
  const order = orderBy(axis, tensors.slice(0, numKeys));
  return tensors.map((x) => permuteAlong(x, order, axis));
}

/** Sorts a tensor, or an array of tensors of one shape by the first `numKeys` of them. */
export function sort(
  operands: readonly (Tensor | Extract<TensorLike, ArrayBufferView>)[],
  options?: LaxSortOptions,
): Tensor[];
export function sort(operand: TensorLike, options?: LaxSortOptions): Tensor;
export function sort(operand: TensorLike | readonly TensorLike[], options?: LaxSortOptions): Tensor | Tensor[] {
  const checked = checkOptions("lax.sort", options, ["dimension", "isStable", "numKeys"]);
  const several = Array.isArray(operand) && operand.some((x) => x instanceof Tensor || isTypedArray(x));
  return several
    ? sortTogether("lax.sort", operand, checked)
    : sortTogether("lax.sort", [operand as TensorLike], checked)[0];
}

/** Sorts `keys` in ascending order, and reorders `values` to match. */
export function sortKeyVal(
  keys: TensorLike,
  values: TensorLike,
  options?: SortKeyValOptions,
): [keys: Tensor, values: Tensor] {
  const caller = "lax.sortKeyVal";
  const settings = checkOptions(caller, options, ["dimension", "isStable"]);
  return sortTogether(caller, [keys, values], settings) as [Tensor, Tensor];
}

/** Maps floats to integers with the same order, except that -0 is below 0 and NaN is above everything. */
function totalOrder(x: Tensor): Tensor {
  const width = Math.max(DTYPES[x.dtype].bits, 32);
  const bits = bitcast(cast(x, `float${width}` as DType), `int${width}` as DType);
  const withoutSign = (word: Tensor): Tensor => op("shift_right_logical", word, 1);
  const ordered = op("xor", bits, withoutSign(op("shift_right_arithmetic", bits, width - 1)));
  return op("select", op("is_nan", x), withoutSign(op("or", bits, -1)), ordered);
}

export interface TopKOptions {
  /** The last axis by default. */
  readonly axis?: number;
}

/**
 * Returns the `k` largest elements along an axis, in descending order, and their int32 indices. Equal elements keep
 * their order.
 */
export function topK(operand: TensorLike, k: Dim, options?: TopKOptions): [values: Tensor, indices: Tensor] {
  const caller = "lax.topK";
  const x = checkReal(caller, toTensor(caller, operand));
  const axis = checkAxis(caller, checkOptions(caller, options, ["axis"]).axis ?? -1, x.ndim);
  const count = checkSize(caller, "k", k);
  const length = x.type.shape[axis];
  if (provablyAtMost(subDims(length, count), -1)) {
    fail("invalid-argument", `The k of ${caller} is ${count}, but axis ${axis} has only ${length} elements.`);
  }
  const select = (a: Tensor): Tensor[] => {
    const indices = narrow(orderBy(axis, [op("not", isFloat(a.dtype) ? totalOrder(a) : a)]), axis, 0, count);
    return [permuteAlong(a, indices, axis), indices];
  };
  return runFused(`topK ${count} ${axis}`, [x], select) as [Tensor, Tensor];
}
