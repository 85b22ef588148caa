import {
  addDims,
  ceilDivDims,
  type Dim,
  floorDivDims,
  maxDim,
  mulDims,
  provablyAtMost,
  subDims,
} from "../../compiler/ir/dim.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { checkChoice, checkDim, checkList } from "../core/arguments.ts";

/**
 * "VALID" adds no padding. "SAME" adds enough for `ceil(size / stride)` windows; an odd extra entry goes at the end, or
 * with "SAME_LOWER" at the start. A list gives a `[before, after]` pair for each spatial axis.
 */
export type WindowPadding = "VALID" | "SAME" | "SAME_LOWER" | readonly (readonly Dim[])[];

/** Returns the `[before, after]` padding of each axis of `sizes`, for windows that span `window`. */
export function resolvePadding(
  caller: string,
  padding: WindowPadding,
  sizes: Shape,
  window: Shape,
  strides: readonly number[],
): Dim[][] {
  if (typeof padding !== "string") {
    return checkList(caller, "padding", padding, sizes.length).map((pair) =>
      checkList(caller, "padding of each axis", pair, 2).map((width) => checkDim(caller, "padding", width)),
    );
  }
  if (checkChoice(caller, "padding", padding, ["VALID", "SAME", "SAME_LOWER"]) === "VALID")
    return sizes.map(() => [0, 0]);
  return sizes.map((size, i) => {
    const reach = addDims(mulDims(subDims(ceilDivDims(size, strides[i]), 1), strides[i]), window[i]);
    // Windows that leave no gaps always reach the end, so no `max` is needed. That keeps a symbolic result size simple.
    const total = provablyAtMost(strides[i], window[i]) ? subDims(reach, size) : maxDim(subDims(reach, size), 0);
    const half = floorDivDims(total, 2);
    return padding === "SAME" ? [half, subDims(total, half)] : [subDims(total, half), half];
  });
}
