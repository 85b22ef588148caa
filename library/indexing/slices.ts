import {
  addDims,
  ceilDivDims,
  type Dim,
  lowerBound,
  maxDim,
  minDim,
  mulDims,
  provablyAtMost,
  subDims,
} from "../../compiler/ir/dim.ts";

/** A Python slice. A missing bound means the end of the axis that the step starts from, or runs to. */
export interface SliceBounds {
  readonly start?: Dim;
  readonly stop?: Dim;
  readonly step: number;
}

/**
 * A resolved slice: `count` entries, `stride` apart, starting at `first`. If `reversed`, they are counted from the far
 * end.
 */
export interface ResolvedSlice {
  readonly first: Dim;
  readonly count: Dim;
  readonly stride: number;
  readonly reversed: boolean;
}

/** Makes a negative `position` count back from `size`. */
export function wrapPosition(position: Dim, size: Dim): Dim {
  if (lowerBound(position) >= 0) return position;
  if (provablyAtMost(position, -1)) return addDims(position, size);
  const isNegative = minDim(maxDim(subDims(0, position), 0), 1);
  return addDims(position, mulDims(size, isNegative));
}

/** Resolves a slice against an axis of `size`. Bounds out of range are clamped. */
export function resolveSlice({ start, stop, step }: SliceBounds, size: Dim): ResolvedSlice {
  const reversed = step < 0;
  const stride = Math.abs(step);
  const place = (bound: Dim): Dim =>
    reversed ? subDims(subDims(size, 1), wrapPosition(bound, size)) : wrapPosition(bound, size);
  // Each bound is clamped on one side only, so that "1:" and ":-1" of a symbolic size get the same count.
  const from = start === undefined ? 0 : maxDim(place(start), 0);
  const to = stop === undefined ? size : minDim(place(stop), size);
  return { first: minDim(from, size), count: ceilDivDims(maxDim(subDims(to, from), 0), stride), stride, reversed };
}
