import { addDims } from "../../../compiler/ir/dim.ts";
import { DTYPES, type DType, isInteger } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxis, checkDType, checkFlag, checkInteger, checkOptions } from "../../core/arguments.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { op } from "../../primitives/pointwise.ts";
import { orderBy, permuteAlong, sortedBy } from "../../primitives/sort.ts";
import { alongAxis, iota, mayMatch, reverse } from "../../primitives/views.ts";
import { type AxisOptions, unstack } from "../shapes/joining.ts";

export interface SortOptions {
  /** The last axis by default. `null` sorts the flattened tensor. */
  readonly axis?: number | null;
  readonly descending?: boolean;
  /** Has no effect: the sort is always stable. */
  readonly stable?: boolean;
}

export interface ArgsortOptions extends SortOptions {
  /** The integer dtype of the indices. The default is int32. */
  readonly dtype?: DType | null;
}

function readArguments(caller: string, x: TensorLike, { axis = -1, descending = false, stable = true }: SortOptions) {
  checkFlag(caller, "stable", stable);
  checkFlag(caller, "descending", descending);
  const [keys, along] = alongAxis(caller, toTensor(caller, x), axis);
  return { keys, along, directed: (a: Tensor): Tensor => (descending ? reverse(a, [along]) : a) };
}

/** Sorts along an axis, in ascending order by default, with NaN last. */
export function sort(x: TensorLike, options?: SortOptions): Tensor {
  const checked = checkOptions("np.sort", options, ["axis", "descending", "stable"]);
  const { keys, along, directed } = readArguments("np.sort", x, checked);
  return directed(sortedBy(along, keys));
}

/** Returns the int32 indices that would sort `x` along an axis. */
export function argsort(x: TensorLike, options?: ArgsortOptions): Tensor {
  const caller = "np.argsort";
  const checked = checkOptions(caller, options, ["axis", "descending", "stable", "dtype"]);
  const { keys, along, directed } = readArguments(caller, x, checked);
  const dtype = checkDType(caller, checked.dtype ?? "int32");
  const length = keys.type.shape[along];
  const most = typeof length === "number" ? length - 1 : DTYPES.int32.highest;
  if (!isInteger(dtype) || most > DTYPES[dtype].highest) {
    fail("invalid-option", `The dtype of ${caller} must hold the positions of ${length} elements, but got ${dtype}.`);
  }
  // For a descending sort, reversing both before and after keeps ties in their original order.
  return cast(directed(sortedBy(along, directed(keys), directed(iota(keys.type.shape, along)))), dtype);
}

/** Returns the int32 indices that sort by the last of `keys`, with ties broken by the one before it, and so on. */
export function lexsort(keys: readonly TensorLike[] | Tensor, options?: AxisOptions): Tensor {
  const caller = "np.lexsort";
  const { axis = -1 } = checkOptions(caller, options, ["axis"]);
  const tensors = Array.isArray(keys)
    ? keys.map((key) => toTensor(caller, key))
    : unstack(toTensor(caller, keys as Tensor));
  if (tensors.length === 0) fail("invalid-argument", `${caller} needs at least one key.`);
  const shapes = tensors.map(({ type }) => type.shape);
  if (!shapes.every((shape) => mayMatch(shape, shapes[0]))) shapeMismatch(caller, "keys of one shape", shapes);
  if (shapes[0].length === 0) return toTensor(caller, 0, "int32");
  return orderBy(checkAxis(caller, axis, shapes[0].length), tensors.toReversed());
}

function readPartition(caller: string, x: TensorLike, kth: number, options: AxisOptions | undefined) {
  const a = toTensor(caller, x);
  const axis = checkAxis(caller, checkOptions(caller, options, ["axis"]).axis ?? -1, a.ndim);
  const length = a.type.shape[axis];
  checkInteger(caller, "kth", kth);
  if (typeof length === "number" && (kth < -length || kth >= length)) {
    fail("invalid-index", `The kth of ${caller} is ${kth}, which is out of range for ${length} elements.`);
  }
  const pivot = kth < 0 ? addDims(length, kth) : kth;
  const places = iota(a.type.shape, axis);
  return { a, axis, places, isLow: op("le", places, pivot), mirror: addDims(length, pivot) };
}

/**
 * Partitions `x` along an axis: the `kth` smallest element is at its sorted index, with none larger before it and none
 * smaller after.
 */
export function partition(x: TensorLike, kth: number, options?: AxisOptions): Tensor {
  const { a, axis, places, isLow, mirror } = readPartition("np.partition", x, kth, options);
  // JAX leaves the larger elements in descending order.
  return permuteAlong(sortedBy(axis, a), op("select", isLow, places, op("sub", mirror, places)), axis);
}

/** Returns the int32 indices that would partition `x` around its `kth` smallest element. */
export function argpartition(x: TensorLike, kth: number, options?: AxisOptions): Tensor {
  const { a, axis, isLow } = readPartition("np.argpartition", x, kth, options);
  const order = orderBy(axis, [a]);
  // JAX leaves the larger elements in the order that they had.
  return sortedBy(axis, op("select", isLow, -1, order), order);
}
