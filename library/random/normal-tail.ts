import type { Shape } from "../../compiler/ir/types.ts";
import { cast } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { logNdtr } from "../special.ts";
import { FLOAT_FORMATS, type FloatDType, unitSamples } from "./sampling.ts";

/** Beyond this many standard deviations, `erf` is too close to 1 to tell samples apart. */
export const TAIL_START = 3;

/** Beyond this distance from its lower bound, the mass of a tail is too small for a float to show. */
const TAIL_WIDTH = 10;

/** Returns the quantiles `fractions` of a standard normal restricted to the right tail between `lower` and `upper`. */
function rightTailQuantiles(fractions: Tensor, lower: Tensor, upper: Tensor): Tensor {
  const logMassAbove = (x: Tensor): Tensor => logNdtr(x.neg());
  const start = logMassAbove(lower);
  const end = logMassAbove(op("min", upper, lower.add(TAIL_WIDTH)));
  const drop = fractions.mul(end.sub(start).expm1()).log1p();
  const goal = start.add(drop);
  // Newton's method, starting from the solution for a tail mass of exp(-x² / 2). The slope is the first terms of its
  // continued fraction.
  let x = lower.square().sub(drop.mul(2)).sqrt();
  for (let steps = x.dtype === "float64" ? 7 : 3; steps > 0; steps--) {
    const slope = x.add(x.add(op("div", 2, x)).reciprocal());
    x = x.add(logMassAbove(x).sub(goal).div(slope));
  }
  return x;
}

/**
 * Draws normal samples between `lower` and `upper`. It inverts `erf` at `quantiles`, unless both bounds lie in one
 * tail.
 */
export function withTails(quantiles: Tensor, key: Tensor, shape: Shape, lower: Tensor, upper: Tensor): Tensor {
  const left = upper.less(-TAIL_START);
  const inTail = op("or", left, lower.greater(TAIL_START));
  // The left tail is mirrored. Bounds that are not in a tail get dummy values, so that their derivatives stay finite.
  const near = toWorkingDType(op("select", inTail, op("select", left, upper.neg(), lower), TAIL_START));
  const far = toWorkingDType(op("select", inTail, op("select", left, lower.neg(), upper), TAIL_START + 1));
  const units = unitSamples(key, shape, near.dtype);
  const greatestUnit = 1 - 2 ** -FLOAT_FORMATS[near.dtype as FloatDType].bits;
  const fractions = op("select", left, op("sub", greatestUnit, units), units);
  const sizes = cast(rightTailQuantiles(fractions, near, far), quantiles.dtype);
  const central = op("erfinv", op("select", inTail, 0, quantiles)).mul(Math.SQRT2);
  return op("select", inTail, op("select", left, sizes.neg(), sizes), central);
}
