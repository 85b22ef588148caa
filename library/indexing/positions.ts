import { type Dim, maxDim, subDims } from "../../compiler/ir/dim.ts";
import type { Tensor } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";

// Arithmetic on int32 indices along an axis.

/** Makes negative indices count back from `size`. */
export const wrapPositions = (positions: Tensor, size: Dim): Tensor =>
  op("select", op("lt", positions, 0), op("add", positions, size), positions);

/** Returns `positions` modulo `period`, which is never negative. */
export const modulo = (positions: Tensor, period: Dim): Tensor =>
  wrapPositions(op("rem", positions, maxDim(period, 1)), period);

export const inRange = (positions: Tensor, size: Dim): Tensor =>
  op("and", op("ge", positions, 0), op("lt", positions, size));

export const clamp = (positions: Tensor, size: Dim): Tensor => op("max", op("min", positions, subDims(size, 1)), 0);
