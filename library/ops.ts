import type { Dim } from "../compiler/ir/dim.ts";
import { shapeMismatch } from "../compiler/ops/rules/operands.ts";
import { checkOptions, checkSize } from "./core/arguments.ts";
import { toIndex, toTensor } from "./core/operands.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";
import { applyUpdate } from "./indexing/at.ts";
import { type IndexOptions, readBounds } from "./indexing/bounds.ts";
import { knownLength } from "./np/sorting/compaction.ts";
import { checkReal, filled, op } from "./primitives/pointwise.ts";
import { extremeOrIdentity, identityOf, type ReductionKind } from "./primitives/reduce.ts";
import { mayEqual } from "./primitives/views.ts";

// The `ops` namespace, after `jax.ops`. Each function reduces the entries along the first axis of `data` that have the
// same segment id. Entries with an id out of range are dropped.

export interface SegmentOptions extends Omit<IndexOptions, "wrapNegativeIndices"> {
  /** The length of the result. The default is the largest id plus 1, which makes the shape depend on data. */
  readonly numSegments?: Dim | null;
}

const UPDATES = { sum: "add", prod: "mul", min: "min", max: "max" } as const;

function bySegment(
  caller: string,
  reduction: ReductionKind,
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
    // Clip, so that adding 1 to the largest int32 does not wrap to a negative count.
    const greatest = extremeOrIdentity("max", ids, [0]).clip(-1, 2 ** 31 - 2);
    return knownLength(caller, op("add", greatest, 1), "numSegments");
  };
  const count = numSegments === null ? needed() : checkSize(caller, "numSegments", numSegments);
  const empty = filled([count, ...rest], identityOf(reduction, values.dtype), values.dtype);
  return applyUpdate(UPDATES[reduction], empty, [ids], values, { ...bounds, wrapNegativeIndices: false });
}

/** Returns the sum of each segment. An empty segment gives 0. */
export const segmentSum = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentSum", "sum", data, segmentIds, options);

/** Returns the product of each segment. An empty segment gives 1. */
export const segmentProd = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentProd", "prod", data, segmentIds, options);

/** Returns the maximum of each segment. An empty segment gives the lowest value of the dtype. */
export const segmentMax = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentMax", "max", data, segmentIds, options);

/** Returns the minimum of each segment. An empty segment gives the highest value of the dtype. */
export const segmentMin = (data: TensorLike, segmentIds: TensorLike, options?: SegmentOptions): Tensor =>
  bySegment("ops.segmentMin", "min", data, segmentIds, options);
