import { type Dim, maxDim } from "../../compiler/ir/dim.ts";
import { op } from "../core/pointwise.ts";
import type { Tensor } from "../core/tensor.ts";
import { wrapPositions } from "./gather.ts";

/** int32 `positions` of either sign, brought into an axis that repeats every `period` entries. */
export const modulo = (positions: Tensor, period: Dim): Tensor =>
  wrapPositions(op("rem", positions, maxDim(period, 1)), period);
