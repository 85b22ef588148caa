import type { Dim } from "../compiler/ir/dim.ts";
import { shapeMismatch } from "../compiler/ops/rules/operands.ts";
import { checkOptions, checkSize } from "./core/arguments.ts";
import { toIndex, toTensor } from "./core/operands.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";
import { applyUpdate } from "./indexing/at.ts";
import { type IndexOptions, readBounds } from "./indexing/bounds.ts";
import { knownLength } from "./np/sorting/compaction.ts";
import { checkReal, filled, op } from "./primitives/pointwise.ts";
import { extremeOrIdentity, identityOf, type Reduction } from "./primitives/reduce.ts";
import { mayEqual } from "./primitives/views.ts";

// `jax.ops`: reductions of the entries of `data`, along its first axis, that share an id. Ids out of range are dropped.

export interface SegmentOptions extends Omit<IndexOptions, "wrapNegativeIndices"> {
  /** The length of the result. By default it is 1 more than the greatest id, and so depends on data. */
  readonly numSegments?: Dim | null;
}

const UPDATES = { sum: "add", prod: "mul", min: "min", max: "max" } as const;

function bySegment(
  caller: string,
  reduction: Reduction,
  data: TensorLike,
  segmentIds: TensorLike,
  options?: SegmentOptions,
): Tensor {
  const { numSegments = null, ...bounds } = checkOptions(caller, options, [
    "numSegments",
    "indicesAreSorted",
    "uniqueIndices",
    "mode",
  ]);
  readBounds(caller, bounds, "drop");
  const values = toTensor(caller, data);
  if (reduction === "min" || reduction === "max") checkReal(caller, values);
  const ids = toIndex(caller, segmentIds);
  const [length, ...rest] = values.type.shape;
  if (ids.ndim !== 1 || values.ndim === 0 || !mayEqual(length, ids.type.shape[0])) {
    shapeMismatch(caller, "a vector with an id for each entry along the first axis of the data", [
      values.shape,
      ids.shape,
    ]);
  }
  const needed = (): Dim => {
    // The greatest id of all must not wrap around to a negative count.
    const greatest = extremeOrIdentity("max", ids, [0]).clip(-1, 2 ** 31 - 2);
    return knownLength(caller, op("add", greatest, 1), "numSegments");
  };
  const count = numSegments === null ? needed() : checkSize(caller, "numSegments", numSegments);
  const empty = filled([count, ...rest], identityOf(reduction, values.dtype), values.dtype);
  return applyUpdate(UPDATES[reduction], empty, [ids], values, { ...bounds, wrapNegativeIndices: false });
}

/** The sum of each segment. An empty one gives 0. */
export const segmentSum = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentSum", "sum", data, segmentIds, options);

/** The product of each segment. An empty one gives 1. */
export const segmentProd = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentProd", "prod", data, segmentIds, options);

/** The greatest of each segment. An empty one gives the lowest value of the dtype. */
export const segmentMax = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentMax", "max", data, segmentIds, options);

/** The least of each segment. An empty one gives the highest value of the dtype. */
export const segmentMin = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentMin", "min", data, segmentIds, options);
