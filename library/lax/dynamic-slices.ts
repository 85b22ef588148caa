import { addDims, type Dim, provablyAtMost } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, type Shape } from "../../compiler/ir/types.ts";
import { checkAxis, checkFlag, checkList, checkOptions, checkShape, checkSize, describe } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { apply } from "../core/dispatch.ts";
import { isWeak, toIndex, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { reshape } from "../primitives/views.ts";

export interface DynamicSliceOptions {
  /** Whether a negative start counts from the end, as it does by default. Otherwise it is clamped to 0. */
  readonly allowNegativeIndices?: boolean;
}

export interface DynamicSliceInDimOptions extends DynamicSliceOptions {
  /** The default is 0. */
  readonly axis?: number;
}

export interface DynamicIndexInDimOptions extends DynamicSliceInDimOptions {
  /** Whether the axis is kept, with size 1. The default is true. */
  readonly keepdims?: boolean;
}

/** One start for each axis: a list of scalars, or a vector. */
export type StartIndices = readonly TensorLike[] | Tensor | Int32Array;

const OPTIONS = ["allowNegativeIndices"] as const;

/** Checks that `block` fits in `x`, and returns its start indices as int32 scalars. */
function startsOf(caller: string, x: Tensor, block: Shape, given: unknown, options: DynamicSliceOptions): Tensor[] {
  const whole = x.type.shape;
  if (block.length !== x.ndim || block.some((size, axis) => provablyAtMost(addDims(whole[axis], 1), size))) {
    fail("shape-mismatch", `${caller} cannot fit a block of ${formatShape(block)} in ${formatShape(whole)}.`);
  }
  const wraps = checkFlag(caller, "allowNegativeIndices", options.allowNegativeIndices ?? true);
  const isVector = (given instanceof Tensor && given.ndim === 1) || isTypedArray(given);
  const list = checkList(caller, "start indices", isVector ? [...(given as Iterable<unknown>)] : given, x.ndim);
  return list.map((entry, axis) => {
    const start = toIndex(caller, entry as TensorLike);
    if (start.ndim > 0) fail("shape-mismatch", `A start of ${caller} must be a scalar, but got ${describe(start)}.`);
    if (!wraps || whole[axis] === block[axis] || (typeof entry === "number" && entry >= 0)) return start;
    return apply("select", [start.less(0), start.add(whole[axis]), start]);
  });
}

const startsAlong = (x: Tensor, axis: number, start: TensorLike): TensorLike[] =>
  x.shape.map((_, i) => (i === axis ? start : 0));

const read = (caller: string, x: Tensor, starts: unknown, shape: Shape, options: DynamicSliceOptions): Tensor =>
  apply("dynamic_slice", [x, ...startsOf(caller, x, shape, starts, options)], { shape });

function write(caller: string, x: Tensor, update: TensorLike, starts: unknown, options: DynamicSliceOptions): Tensor {
  const block = toTensor(caller, update, isWeak(update) || Array.isArray(update) ? x.dtype : undefined);
  if (block.dtype !== x.dtype) {
    fail("dtype-mismatch", `${caller} cannot write ${block.dtype} into ${x.dtype}. Convert the update with astype.`);
  }
  return apply("dynamic_update_slice", [x, block, ...startsOf(caller, x, block.type.shape, starts, options)]);
}

/**
 * Returns the block of `sliceSizes` at `startIndices`. The indices may be traced, and are clamped so that the block
 * fits.
 */
export function dynamicSlice(
  operand: TensorLike,
  startIndices: StartIndices,
  sliceSizes: readonly Dim[],
  options?: DynamicSliceOptions,
): Tensor {
  const caller = "lax.dynamicSlice";
  const settings = checkOptions(caller, options, OPTIONS);
  return read(caller, toTensor(caller, operand), startIndices, checkShape(caller, sliceSizes), settings);
}

/**
 * Returns `operand` with `update` written at `startIndices`. The indices may be traced, and are clamped so that the
 * update fits.
 */
export function dynamicUpdateSlice(
  operand: TensorLike,
  update: TensorLike,
  startIndices: StartIndices,
  options?: DynamicSliceOptions,
): Tensor {
  const caller = "lax.dynamicUpdateSlice";
  return write(caller, toTensor(caller, operand), update, startIndices, checkOptions(caller, options, OPTIONS));
}

/** Like `dynamicSlice`, along one axis. */
export function dynamicSliceInDim(
  operand: TensorLike,
  startIndex: TensorLike,
  sliceSize: Dim,
  options?: DynamicSliceInDimOptions,
): Tensor {
  const caller = "lax.dynamicSliceInDim";
  const x = toTensor(caller, operand);
  const settings = checkOptions(caller, options, ["axis", ...OPTIONS]);
  const axis = checkAxis(caller, settings.axis ?? 0, x.ndim);
  const shape = x.type.shape.with(axis, checkSize(caller, "slice size", sliceSize));
  return read(caller, x, startsAlong(x, axis, startIndex), shape, settings);
}

/** Like `dynamicUpdateSlice`, along one axis. */
export function dynamicUpdateSliceInDim(
  operand: TensorLike,
  update: TensorLike,
  startIndex: TensorLike,
  axis: number,
  options?: DynamicSliceOptions,
): Tensor {
  const caller = "lax.dynamicUpdateSliceInDim";
  const x = toTensor(caller, operand);
  const starts = startsAlong(x, checkAxis(caller, axis, x.ndim), startIndex);
  return write(caller, x, update, starts, checkOptions(caller, options, OPTIONS));
}

/** Returns the entry at `index` along one axis. The index may be traced, and is clamped. */
export function dynamicIndexInDim(operand: TensorLike, index: TensorLike, options?: DynamicIndexInDimOptions): Tensor {
  const caller = "lax.dynamicIndexInDim";
  const x = toTensor(caller, operand);
  const settings = checkOptions(caller, options, ["axis", "keepdims", ...OPTIONS]);
  const axis = checkAxis(caller, settings.axis ?? 0, x.ndim);
  const entry = read(caller, x, startsAlong(x, axis, index), x.type.shape.with(axis, 1), settings);
  return checkFlag(caller, "keepdims", settings.keepdims ?? true)
    ? entry
    : reshape(entry, x.type.shape.toSpliced(axis, 1));
}
