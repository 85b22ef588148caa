/** Helpers for the float64 functions: polynomials, the bit fields of a float64, and error-free sums and products. */
import type { ExprBuilder, ExprLike } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import type { TwoFloat } from "../float.ts";

export const MANTISSA_BITS = 52;
export const EXPONENT_BIAS = 1023;

/** ln 2 in two parts. The first has 32 bits, so its product with any exponent is exact. */
export const LN2_HIGH = Math.floor(Math.LN2 * 2 ** 32) / 2 ** 32;
export const LN2_LOW = Math.LN2 - LN2_HIGH + 2.3190468138462996e-17;

export const bitsOf = (k: ExprBuilder, x: Expr): Expr => k.bitcast(x, "i64");

export const fromBits = (k: ExprBuilder, bits: Expr): Expr => k.bitcast(bits, "f64");

export const signBit = (k: ExprBuilder, x: Expr): Expr => k.and(bitsOf(k, x), -(2 ** 63));

/** `x`, negated where the top bit of `sign` is set. The other bits of `sign` must be clear. */
export const flipSign = (k: ExprBuilder, x: Expr, sign: Expr): Expr => fromBits(k, k.xor(bitsOf(k, x), sign));

export const isBelow = (k: ExprBuilder, x: Expr, size: number): Expr => k.compare("lt", k.unary("abs", x), size);

export const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));

/** The first `length` coefficients of a power series. */
export const series = (length: number, coefficient: (i: number) => number): number[] =>
  Array.from({ length }, (_, i) => coefficient(i));

/**
 * `c[0] + c[1]·x + c[2]·x² + …`. After the first two terms, the even and the odd ones are independent Horner chains, to
 * cut latency.
 */
export function polynomial(k: ExprBuilder, x: Expr, coefficients: readonly number[]): Expr {
  const [first, second, ...rest] = coefficients.map((value) => k.constant("f64", value));
  const horner = (at: Expr, terms: Expr[]): Expr => terms.reduceRight((sum, c) => k.add(k.mul(sum, at), c));
  const chain = (parity: number): Expr => {
    const terms = rest.filter((_, i) => i % 2 === parity);
    return horner(k.mul(x, x), terms);
  };
  return horner(x, [first, second, chain(0), chain(1)]);
}

/** 2^(field - 1023) for an i64 `field`, or 0 for a field of 0. */
export const fromExponentField = (k: ExprBuilder, field: Expr): Expr => fromBits(k, k.shl(field, MANTISSA_BITS));

/** An i64 whose low 51 bits are those of `n + offset`, for a whole float `n`. Far cheaper than `convert`. */
export const lowBitsOf = (k: ExprBuilder, n: Expr, offset = 0): Expr =>
  bitsOf(k, k.add(n, 1.5 * 2 ** MANTISSA_BITS + offset));

/** An i64 `n` as a float, for |n| < 2⁵¹. Unlike `convert`, this has vector instructions. */
export function fromSmallInteger(k: ExprBuilder, n: Expr): Expr {
  const offset = k.constant("f64", 1.5 * 2 ** MANTISSA_BITS);
  return k.sub(fromBits(k, k.add(n, bitsOf(k, offset))), offset);
}

/** `x` as two halves of 26 bits, for |x| < 2⁹⁹⁶. */
function split(k: ExprBuilder, x: Expr): TwoFloat {
  const spread = k.mul(x, 2 ** 27 + 1);
  const high = k.sub(spread, k.sub(spread, x));
  return { high, low: k.sub(x, high) };
}

/** The rounded product and its rounding error. */
export function exactProduct(k: ExprBuilder, a: Expr, b: ExprLike): TwoFloat {
  const p = split(k, a);
  const q = split(k, typeof b === "number" ? k.constant("f64", b) : b);
  const high = k.mul(a, b);
  const pieces = [k.mul(p.high, q.low), k.mul(p.low, q.high), k.mul(p.low, q.low)];
  return { high, low: pieces.reduce((sum, piece) => k.add(sum, piece), k.sub(k.mul(p.high, q.high), high)) };
}

/** 2Sum: the rounded sum and its rounding error, whichever operand is larger. */
export function exactSumOfAny(k: ExprBuilder, a: Expr, b: Expr): TwoFloat {
  const high = k.add(a, b);
  const taken = k.sub(high, a);
  return { high, low: k.add(k.sub(a, k.sub(high, taken)), k.sub(b, taken)) };
}
