/** Helpers for the math functions: polynomials, the bit fields of a float32, and error-free sums and products. */
import type { ExprBuilder, ExprLike } from "../builder.ts";
import type { Expr } from "../expr.ts";

export const MANTISSA_BITS = 23;
export const EXPONENT_BIAS = 127;
export const SMALLEST_NORMAL_BITS = 1 << MANTISSA_BITS;
export const INFINITY_BITS = 0x7f800000;

/** Adding this to a float of magnitude below 2²² leaves the nearest integer in the low bits of the sum. */
export const ROUNDER = 1.5 * 2 ** MANTISSA_BITS;
export const ROUNDER_BITS = 0x4b400000;

/** ln 2 in two parts. The first has 15 bits, so its product with any exponent is exact. */
export const LN2_HIGH = Math.round(Math.LN2 * 2 ** 15) / 2 ** 15;
export const LN2_LOW = Math.LN2 - LN2_HIGH;

/** The unrounded sum `high + low`, which holds more bits than one float. */
export interface TwoFloat {
  readonly high: Expr;
  readonly low: Expr;
}

export const bitsOf = (k: ExprBuilder, x: Expr): Expr => k.bitcast(x, "i32");

export const fromBits = (k: ExprBuilder, bits: Expr): Expr => k.bitcast(bits, "f32");

export const signBit = (k: ExprBuilder, x: Expr): Expr => k.and(bitsOf(k, x), 1 << 31);

/** `x`, negated where the top bit of `sign` is set. The other bits of `sign` must be clear. */
export const flipSign = (k: ExprBuilder, x: Expr, sign: Expr): Expr => fromBits(k, k.xor(bitsOf(k, x), sign));

/** `c[0] + c[1]·x + c[2]·x² + …` by Horner's rule. */
export function polynomial(k: ExprBuilder, x: Expr, coefficients: readonly number[]): Expr {
  return coefficients.map((value) => k.constant("f32", value)).reduceRight((sum, c) => k.add(k.mul(sum, x), c));
}

/** Clamps `x` to `[lowest, highest]`. NaN stays NaN. */
export function clamp(k: ExprBuilder, x: Expr, lowest: ExprLike, highest: ExprLike): Expr {
  return k.binary("pmin", k.binary("pmax", x, lowest), highest);
}

/** The float whose exponent field is the low bits of `field`: 2^(field - 127), or 0 for a field of 0. */
export const fromExponentField = (k: ExprBuilder, field: Expr): Expr => fromBits(k, k.shl(field, MANTISSA_BITS));

/** An i32 whose low 22 bits are those of `n + offset`, for a whole float `n`. Far cheaper than `convert`. */
export const lowBitsOf = (k: ExprBuilder, n: Expr, offset = 0): Expr => bitsOf(k, k.add(n, ROUNDER + offset));

/** 2ⁿ for a whole float `n` in `[-126, 127]`, and 0 for -127. */
export const powerOfTwo = (k: ExprBuilder, n: Expr, offset = 0): Expr =>
  fromExponentField(k, lowBitsOf(k, n, EXPONENT_BIAS + offset));

/** `x` as two halves of 12 bits, so that the product of any two halves is exact. */
export function split(k: ExprBuilder, x: Expr): TwoFloat {
  const high = fromBits(k, k.and(bitsOf(k, x), -1 << 12));
  return { high, low: k.sub(x, high) };
}

/** Fast2Sum: the rounded sum and its rounding error. It is exact if `larger` is 0 or `|larger| ≥ |smaller|`. */
export function exactSum(k: ExprBuilder, larger: ExprLike, smaller: Expr): TwoFloat {
  const high = k.add(larger, smaller);
  return { high, low: k.sub(smaller, k.sub(high, larger)) };
}

/** `x - a·b` where the two nearly cancel. The product is taken in four exact pieces, so its low bits survive. */
export function subtractProduct(k: ExprBuilder, x: Expr, a: Expr, b: Expr): Expr {
  const p = split(k, a);
  const q = split(k, b);
  const pieces = [k.mul(p.high, q.high), k.mul(p.high, q.low), k.mul(p.low, q.high), k.mul(p.low, q.low)];
  return pieces.reduce((rest, piece) => k.sub(rest, piece), x);
}
