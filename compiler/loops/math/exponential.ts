/** exp and the functions made from it. Each writes its argument as `n·ln 2 + r`, with `n` whole and `r` small. */
import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import {
  bitsOf,
  clamp,
  EXPONENT_BIAS,
  exactSum,
  fromExponentField,
  LN2_HIGH,
  LN2_LOW,
  lowBitsOf,
  polynomial,
  powerOfTwo,
  ROUNDER,
  ROUNDER_BITS,
  type TwoFloat,
} from "./float.ts";

/** `exp(r) ≈ 1 + r + r²·P(r)` for |r| ≤ ln 2 / 2, with a relative error of 1.0e-7. */
const EXP_DEGREE_5 = [0.4999923, 0.16667116, 0.041890234, 0.008312453];

/** The same form and interval, with a relative error of 3.1e-9. */
const EXP_DEGREE_6 = [0.49999994, 0.16666521, 0.041668266, 0.008368676, 0.0013820744];

/** The same form and interval, with an error of 4.3e-10 relative to `exp(r) - 1`. */
const EXP_DEGREE_7 = [0.5, 0.16666666, 0.041666493, 0.008333545, 0.0013932327, 0.00019762486];

/** `tanh(r) ≈ r·P(r²)` for |r| ≤ ln 2 / 4, with a relative error of 5.5e-8. */
const TANH = [1, -0.3333127, 0.1311044];

/** exp overflows a little before this. */
const EXP_HIGHEST = 89;

/**
 * At this bound `scale` multiplies by exactly zero, so a masked softmax never underflows, which is slow on some
 * processors.
 */
const EXP_LOWEST = -2 * EXPONENT_BIAS * Math.LN2;

const nearestExponent = (k: ExprBuilder, x: Expr): Expr => k.unary("nearest", k.mul(x, Math.LOG2E));

function reduce(k: ExprBuilder, x: Expr): { n: Expr; r: Expr } {
  const n = nearestExponent(k, x);
  return { n, r: k.sub(k.sub(x, k.mul(n, LN2_HIGH)), k.mul(n, LN2_LOW)) };
}

/** `exp(r) - 1 - r`. */
const higherOrderTerms = (k: ExprBuilder, r: Expr, fit: readonly number[]): Expr =>
  k.mul(k.mul(r, r), polynomial(k, r, fit));

/** `exp(r) - 1`. */
const expm1OfReduced = (k: ExprBuilder, r: Expr, fit: readonly number[]): Expr => k.add(r, higherOrderTerms(k, r, fit));

/** `x·2ⁿ` for a whole float `n` in `[-254, 254]`. Two factors reach the subnormals and infinity with one rounding. */
export function scale(k: ExprBuilder, x: Expr, n: Expr): Expr {
  const fields = lowBitsOf(k, n, 2 * EXPONENT_BIAS);
  const half = k.shr(fields, 1);
  return k.mul(k.mul(x, fromExponentField(k, half)), fromExponentField(k, k.sub(fields, half)));
}

export function exp(k: ExprBuilder, x: Expr): Expr {
  const { n, r } = reduce(k, clamp(k, x, EXP_LOWEST, EXP_HIGHEST));
  return scale(k, k.add(expm1OfReduced(k, r, EXP_DEGREE_6), 1), n);
}

/**
 * `exp(x)` for `x ≤ 0`, as in a softmax. One power of two then covers the range. It is scaled up by `2^headroom`, and
 * the polynomial down, so that only the last product can be subnormal. At the lower bound the power is exactly zero.
 */
export function expOfNonPositive(k: ExprBuilder, x: Expr): Expr {
  const headroom = 32;
  const bounded = k.binary("pmax", x, -(EXPONENT_BIAS + headroom) * Math.LN2);
  const rounder = ROUNDER + EXPONENT_BIAS + headroom;
  const rounded = k.add(k.mul(bounded, Math.LOG2E), rounder);
  const n = k.sub(rounded, rounder);
  const r = k.add(k.mul(n, -LN2_LOW), k.add(k.mul(n, -LN2_HIGH), bounded));
  const scaledCoefficients = [1, 1, ...EXP_DEGREE_6].map((coefficient) => coefficient * 2 ** -headroom);
  return k.mul(polynomial(k, r, scaledCoefficients), fromExponentField(k, bitsOf(k, rounded)));
}

/**
 * `exp(high + low)` as `mantissa·2ⁿ`, for |high| ≤ 170 and |low| ≤ 1. Almost all the rounding is in the last addition,
 * so a result that a float can represent comes out exact.
 */
export function wideExp(k: ExprBuilder, { high, low }: TwoFloat): { mantissa: Expr; n: Expr } {
  const n = nearestExponent(k, k.add(high, low));
  const r = exactSum(k, k.sub(high, k.mul(n, LN2_HIGH)), k.sub(low, k.mul(n, LN2_LOW)));
  const linear = exactSum(k, 1, r.high);
  const rest = k.add(higherOrderTerms(k, r.high, EXP_DEGREE_7), k.add(linear.low, k.mul(r.low, linear.high)));
  return { mantissa: k.add(linear.high, rest), n };
}

/** `2ⁿ·(exp(r) - 1) + (2ⁿ - 1)`. It computes half of that and doubles it, because 2¹²⁸ overflows. */
export function expm1(k: ExprBuilder, x: Expr): Expr {
  const { n, r } = reduce(k, clamp(k, x, -20, EXP_HIGHEST));
  const halfPower = powerOfTwo(k, n, -1);
  const half = k.add(k.mul(halfPower, expm1OfReduced(k, r, EXP_DEGREE_7)), k.sub(halfPower, 0.5));
  // Halving would lose the last bit of a subnormal, and the sum the sign of a zero.
  return k.select(k.compare("lt", k.unary("abs", x), 2 ** -25), x, k.add(half, half));
}

/** `eˣ / (eˣ + 1)`. The numerator and denominator are scaled up, so that only the quotient can be subnormal. */
export function logistic(k: ExprBuilder, x: Expr): Expr {
  const headroom = 32;
  // At the lower bound the power of two is a true zero; at the upper one the quotient rounds to 1.
  const { n, r } = reduce(k, clamp(k, x, -(EXPONENT_BIAS + headroom) * Math.LN2, 20));
  const scaled = k.mul(k.add(expm1OfReduced(k, r, EXP_DEGREE_5), 1), powerOfTwo(k, n, headroom));
  return k.div(scaled, k.add(scaled, 2 ** headroom));
}

/**
 * Uses tanh's addition formula on `x = n·ln 2 / 2 + r`, where the tanh of the first part is `(2ⁿ - 1) / (2ⁿ + 1)`. Far
 * from 0 the numerator and denominator round to the same magnitude, so the result is exactly ±1.
 */
export function tanh(k: ExprBuilder, x: Expr): Expr {
  const bounded = clamp(k, x, -10, 10);
  const rounded = bitsOf(k, k.add(k.mul(bounded, 2 * Math.LOG2E), ROUNDER + EXPONENT_BIAS));
  // Unlike `nearest`, this never gives -0, which would take the sign from tanh(-0).
  const n = k.convert(k.sub(rounded, ROUNDER_BITS + EXPONENT_BIAS), "f32");
  // ln 2 needs no low part here, because tanh flattens faster than the error grows.
  const r = k.sub(bounded, k.mul(n, Math.LN2 / 2));
  const t = k.mul(r, polynomial(k, k.mul(r, r), TANH));
  const power = fromExponentField(k, rounded);
  const sum = k.add(1, power);
  const difference = k.sub(1, power);
  return k.div(k.sub(k.mul(sum, t), difference), k.sub(sum, k.mul(difference, t)));
}
