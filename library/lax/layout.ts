import { ceilDivDims, type Dim, provablyAtMost, subDims } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, formatShape, pick } from "../../compiler/ir/types.ts";
import {
  checkAxes,
  checkCount,
  checkDim,
  checkDType,
  checkList,
  checkOptions,
  checkPositives,
  checkShape,
  checkSize,
} from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { toScalar } from "../primitives/pointwise.ts";
import * as views from "../primitives/views.ts";

/** Returns the vector 0, 1, …, `size - 1`. */
export const iota = (dtype: DType, size: Dim): Tensor =>
  cast(views.iota([checkSize("lax.iota", "size", size)], 0), checkDType("lax.iota", dtype));

/** Broadcasts `operand` to `shape`, where its axis `i` becomes axis `broadcastDimensions[i]`. */
export function broadcastInDim(
  operand: TensorLike,
  shape: readonly Dim[],
  broadcastDimensions: readonly number[],
): Tensor {
  const caller = "lax.broadcastInDim";
  const x = toTensor(caller, operand);
  const sizes = checkShape(caller, shape);
  const listed = checkList(caller, "broadcast dimensions", broadcastDimensions, x.ndim);
  const places = checkAxes(caller, listed, sizes.length);
  const targets = pick(sizes, places);
  if (!x.type.shape.every((size, i) => size === 1 || views.mayEqual(size, targets[i]))) {
    const destination = `the axes ${formatShape(places)} of ${formatShape(sizes)}`;
    fail("shape-mismatch", `${caller} cannot broadcast ${formatShape(x.shape)} to ${destination}.`);
  }
  const order = axesOf(places).sort((i, j) => places[i] - places[j]);
  const placed = sizes.map((_, axis) => x.type.shape[places.indexOf(axis)] ?? 1);
  return views.broadcast(views.reshape(views.transpose(x, order), placed), sizes);
}

export interface SliceOptions {
  /** The step along each axis. The default is 1. */
  readonly strides?: readonly number[];
}

/** Returns the block from `startIndices` up to, but not including, `limitIndices`. It must lie within `operand`. */
export function slice(
  operand: TensorLike,
  startIndices: readonly Dim[],
  limitIndices: readonly Dim[],
  options?: SliceOptions,
): Tensor {
  const caller = "lax.slice";
  const x = toTensor(caller, operand);
  const { strides = x.shape.map(() => 1) } = checkOptions(caller, options, ["strides"]);
  const steps = checkPositives(caller, "strides", strides, x.ndim);
  const [start, limit] = [startIndices, limitIndices].map((list) =>
    checkList(caller, "indices", list, x.ndim).map((index) => checkDim(caller, "indices", index)),
  );
  const gaps = x.type.shape.flatMap((size, i) => [start[i], subDims(limit[i], start[i]), subDims(size, limit[i])]);
  if (gaps.some((gap) => provablyAtMost(gap, -1))) {
    const block = `from ${formatShape(start)} to ${formatShape(limit)}`;
    fail("invalid-index", `${caller} cannot take the block ${block} out of ${formatShape(x.shape)}.`);
  }
  const counts = steps.map((step, i) => ceilDivDims(subDims(limit[i], start[i]), step));
  return views.slice(x, start, counts, steps);
}

/**
 * Pads each axis by its `[low, high, interior]`: before, after and between the entries. A negative `low` or `high`
 * removes entries.
 */
export function pad(operand: TensorLike, paddingValue: TensorLike, paddingConfig: readonly (readonly Dim[])[]): Tensor {
  const caller = "lax.pad";
  const x = toTensor(caller, operand);
  const rows = checkList(caller, "padding", paddingConfig, x.ndim).map((row) =>
    checkList(caller, "padding of each axis", row, 3),
  );
  const low = rows.map((row) => checkDim(caller, "padding", row[0]));
  const high = rows.map((row) => checkDim(caller, "padding", row[1]));
  const interior = rows.map((row) => checkCount(caller, "interior padding", row[2]));
  return views.pad(caller, x, toScalar(caller, "padding value", paddingValue, x.dtype), { low, high, interior });
}

/** Reverses the order of the elements along `dimensions`. */
export function rev(operand: TensorLike, dimensions: readonly number[]): Tensor {
  const x = toTensor("lax.rev", operand);
  return views.reverse(x, checkAxes("lax.rev", dimensions, x.ndim));
}
