import type { ExprBuilder } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import { clamp } from "../float.ts";
import { withSpecialCases } from "../power.ts";
import { EXP_BOUND, scale, wideExp } from "./exponential.ts";
import { exactProduct, flipSign, signBit } from "./float.ts";
import { isIrregular, wideLog } from "./logarithm.ts";

/** With an exponent this large, even the floats next to 1 give 0 or infinity. */
const HUGE_EXPONENT = 2 ** 64;

/**
 * `exp(y·log x)` for a finite `x > 0`. The product can reach 745, and its absolute error becomes the result's relative
 * error, so it is kept in two floats.
 */
function positivePower(k: ExprBuilder, x: Expr, y: Expr): Expr {
  const bounded = clamp(k, y, -HUGE_EXPONENT, HUGE_EXPONENT);
  const logarithm = wideLog(k, x);
  const { high, low } = exactProduct(k, logarithm.high, bounded);
  const { mantissa, n } = wideExp(k, {
    high: clamp(k, high, -EXP_BOUND, EXP_BOUND),
    low: clamp(k, k.add(low, k.mul(logarithm.low, bounded)), -0.01, 0.01),
  });
  return scale(k, mantissa, n);
}

export function pow(k: ExprBuilder, x: Expr, y: Expr): Expr {
  const power = positivePower(k, k.unary("abs", x), y);
  const rare = withSpecialCases(k, x, y, power, (magnitude) => flipSign(k, magnitude, signBit(k, x)));
  return k.rarely(k.or(isIrregular(k, x), k.compare("ne", y, y)), rare, power);
}
