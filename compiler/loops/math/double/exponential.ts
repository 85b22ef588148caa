/** exp and the functions made from it. Each writes its argument as `n·ln 2 + r`, with `n` whole and `r` small. */
import type { ExprBuilder } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import { clamp, exactSum, type TwoFloat } from "../float.ts";
import {
  EXPONENT_BIAS,
  factorial,
  flipSign,
  fromExponentField,
  isBelow,
  LN2_HIGH,
  LN2_LOW,
  lowBitsOf,
  polynomial,
  series,
  signBit,
} from "./float.ts";

/** `exp(r) ≈ 1 + r + r²·P(r)` for |r| ≤ ln 2 / 2. */
const EXP = series(12, (i) => 1 / factorial(i + 2));

/** exp has overflowed, or rounded to 0, well within this. */
export const EXP_BOUND = 800;

const nearestExponent = (k: ExprBuilder, x: Expr): Expr => k.unary("nearest", k.mul(x, Math.LOG2E));

/** `exp(r) - 1 - r`. */
const higherOrderTerms = (k: ExprBuilder, r: Expr): Expr => k.mul(k.mul(r, r), polynomial(k, r, EXP));

/** `exp(x)` as `(1 + growth)·2ⁿ`. */
function reduce(k: ExprBuilder, x: Expr): { n: Expr; growth: Expr } {
  const n = nearestExponent(k, x);
  const high = k.sub(x, k.mul(n, LN2_HIGH));
  const low = k.mul(n, LN2_LOW);
  return { n, growth: k.add(high, k.sub(higherOrderTerms(k, k.sub(high, low)), low)) };
}

/** `x·2ⁿ` for a whole float `n` in `[-2044, 2046]`. Two factors reach the subnormals and infinity with one rounding. */
export function scale(k: ExprBuilder, x: Expr, n: Expr): Expr {
  const fields = lowBitsOf(k, n, 2 * EXPONENT_BIAS);
  const half = k.shr(fields, 1);
  return k.mul(k.mul(x, fromExponentField(k, half)), fromExponentField(k, k.sub(fields, half)));
}

export function exp(k: ExprBuilder, x: Expr): Expr {
  const { n, growth } = reduce(k, clamp(k, x, -EXP_BOUND, EXP_BOUND));
  return scale(k, k.add(growth, 1), n);
}

/** `exp(high + low)` as `mantissa·2ⁿ`, for a tiny `low`. A result that a float can hold comes out exact. */
export function wideExp(k: ExprBuilder, { high, low }: TwoFloat): { mantissa: Expr; n: Expr } {
  const n = nearestExponent(k, high);
  const r = exactSum(k, k.sub(high, k.mul(n, LN2_HIGH)), k.sub(low, k.mul(n, LN2_LOW)));
  const linear = exactSum(k, 1, r.high);
  const rest = k.add(higherOrderTerms(k, r.high), k.add(linear.low, k.mul(r.low, linear.high)));
  return { mantissa: k.add(linear.high, rest), n };
}

/** `2ⁿ·growth + (2ⁿ - 1)`. It computes half of that and doubles it, because 2¹⁰²⁴ overflows. */
export function expm1(k: ExprBuilder, x: Expr): Expr {
  const { n, growth } = reduce(k, clamp(k, x, -40, 710));
  const halfPower = fromExponentField(k, lowBitsOf(k, n, EXPONENT_BIAS - 1));
  const half = k.add(k.mul(halfPower, growth), k.sub(halfPower, 0.5));
  // Halving would lose the last bit of a subnormal, and the sum the sign of a zero.
  return k.select(isBelow(k, x, 2 ** -54), x, k.add(half, half));
}

export function logistic(k: ExprBuilder, x: Expr): Expr {
  const small = exp(k, k.unary("neg", k.unary("abs", x)));
  return k.div(k.select(k.compare("lt", x, 0), small, 1), k.add(small, 1));
}

export function tanh(k: ExprBuilder, x: Expr): Expr {
  const t = expm1(k, k.mul(k.binary("pmin", k.unary("abs", x), 20), 2));
  return flipSign(k, k.div(t, k.add(t, 2)), signBit(k, x));
}
