import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import { scale, wideExp } from "./exponential.ts";
import { clamp, flipSign, signBit, split } from "./float.ts";
import { isIrregular, wideLog } from "./logarithm.ts";

/** With an exponent this large, even the floats next to 1 give 0 or infinity. */
const HUGE_EXPONENT = 2 ** 32;

/**
 * `exp(y·log x)` for a finite `x > 0`. The product can reach 104, and its absolute error becomes the result's relative
 * error, so it is kept in two floats.
 */
function positivePower(k: ExprBuilder, x: Expr, y: Expr): Expr {
  const bounded = clamp(k, y, -HUGE_EXPONENT, HUGE_EXPONENT);
  const logarithm = wideLog(k, x);
  const a = split(k, bounded);
  const b = split(k, logarithm.high);
  const high = k.mul(a.high, b.high);
  const low = k.add(k.mul(a.low, b.high), k.mul(bounded, k.add(b.low, logarithm.low)));
  const { mantissa, n } = wideExp(k, { high: clamp(k, high, -170, 170), low: clamp(k, low, -1, 1) });
  return scale(k, mantissa, n);
}

const isFractional = (k: ExprBuilder, x: Expr): Expr => k.compare("ne", k.unary("trunc", x), x);

/** Applies C's rules for zero, infinite, negative and NaN operands. `power` is `positivePower(|x|, y)`. */
export function withSpecialCases(
  k: ExprBuilder,
  x: Expr,
  y: Expr,
  power: Expr,
  withSignOfX: (size: Expr) => Expr,
): Expr {
  const zero = k.constant(x.type, 0);
  const infinity = k.constant(x.type, Number.POSITIVE_INFINITY);
  const inverts = k.compare("lt", y, 0);
  const ofNonzero = k.select(k.isFinite(x), power, k.select(inverts, zero, infinity));
  const magnitude = k.select(k.compare("eq", x, 0), k.select(inverts, infinity, zero), ofNonzero);

  const isOdd = k.and(k.unary("not", isFractional(k, y)), isFractional(k, k.mul(y, 0.5)));
  const signed = k.select(isOdd, withSignOfX(magnitude), magnitude);

  const isComplex = k.and(k.and(k.compare("lt", x, 0), k.isFinite(x)), isFractional(k, y));
  const isUndefined = k.or(isComplex, k.or(k.isNaN(x), k.isNaN(y)));
  const isOne = k.or(k.compare("eq", x, 1), k.compare("eq", y, 0));
  return k.select(isOne, 1, k.select(isUndefined, Number.NaN, signed));
}

export function pow(k: ExprBuilder, x: Expr, y: Expr): Expr {
  const power = positivePower(k, k.unary("abs", x), y);
  const rare = withSpecialCases(k, x, y, power, (magnitude) => flipSign(k, magnitude, signBit(k, x)));
  return k.rarely(k.or(isIrregular(k, x), k.isNaN(y)), rare, power);
}
