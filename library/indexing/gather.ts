import { lowerBound } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { apply } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { transpose } from "../primitives/views.ts";

export const rejectEmptyAxis = (caller: string): never =>
  fail("invalid-index", `${caller} cannot take an entry from an axis of size 0.`);

/**
 * Gathers from `x` along `axes`, at `positions` that all have one shape. In the result, that shape comes after `place`
 * of the other axes.
 */
export function gather(
  caller: string,
  x: Tensor,
  axes: readonly number[],
  positions: readonly Tensor[],
  place: number,
): Tensor {
  const { shape } = x.type;
  const mayBeEmpty = positions[0].shape.some((size) => lowerBound(size) < 1);
  const mayReadNothing = mayBeEmpty || shape.some((size, axis) => size === 0 && !axes.includes(axis));
  if (!mayReadNothing && shape.includes(0)) rejectEmptyAxis(caller);
  const gathered = apply("gather", [x, ...positions], { axes });
  const rank = positions[0].ndim;
  return transpose(gathered, range(rank, gathered.ndim).toSpliced(place, 0, ...range(0, rank)));
}
