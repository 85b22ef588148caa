import { type Dim, subDims } from "../../../compiler/ir/dim.ts";
import type { Tensor } from "../../core/tensor.ts";
import { op } from "../../primitives/pointwise.ts";
import { padWithZeros } from "../../primitives/views.ts";
import { firstColumns, isComplex, reduceColumns, rowIndices, select, widthOf } from "./matrices.ts";

// A real eigenvector or singular vector is unique only up to its sign, and the targets find them by different methods.
// To make them agree, the first entry that is nearly the largest in magnitude is made positive.

// Entries of equal magnitude are common, and rounding must not decide between them.
const ABOUT_AS_LARGE = 0.9;

/** Returns, for each column, whether it must be negated. Complex vectors are left alone. */
export function needsSignFlip(vectors: Tensor): Tensor | undefined {
  if (isComplex(vectors) || vectors.shape.includes(0)) return undefined;
  const bound = reduceColumns("max", vectors.abs()).mul(ABOUT_AS_LARGE);
  const firstWhere = (found: Tensor): Tensor => reduceColumns("min", select(found, rowIndices(vectors), 2 ** 31 - 1));
  return firstWhere(vectors.lessEqual(bound.neg())).less(firstWhere(vectors.greaterEqual(bound)));
}

/** Negates those of the first `count` columns of `vectors` that are `backward`. */
export function flipSigns(backward: Tensor | undefined, vectors: Tensor, count: Dim = widthOf(vectors)): Tensor {
  if (!backward) return vectors;
  const none = vectors.shape.map(() => 0);
  const high = [...none.slice(1), subDims(widthOf(vectors), count)];
  // Unlike `neg`, this makes no negative zeros.
  return select(padWithZeros("linalg", firstColumns(backward, count), none, high), op("sub", 0, vectors), vectors);
}
