/** sin and cos. Both write `|x|` as a whole number of quarter turns and a rest of at most about π/4. */
import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import {
  exactSum,
  flipSign,
  lowBitsOf,
  MANTISSA_BITS,
  polynomial,
  SMALLEST_NORMAL_BITS,
  signBit,
  split,
  type TwoFloat,
} from "./float.ts";

/** `sin(r) ≈ r + r³·P(r²)` for |r| ≤ 0.787, with a relative error of 4.2e-9. */
const SIN = [-0.16666654, 0.008332106, -0.00019507846];

/** `cos(r) ≈ 1 + r²·P(r²)` for |r| ≤ 0.787, with a relative error of 1.2e-10. */
const COS = [-0.5, 0.041666646, -0.0013887308, 2.4432105e-5];

/** π/2 in four parts. The first three have at most 12 bits, so their products with a count below 2¹² are exact. */
const HALF_PI = [3217 / 2 ** 11, -37 / 2 ** 23, -1502 / 2 ** 35, 2.563344151594519e-12];

/** The bits of 6400, which is just under 2¹² quarter turns. */
const LARGE_ANGLE_BITS = 0x45c80000;

/** The binary expansion of 2/π, 32 bits at a time. The point follows the first word. */
const TWO_OVER_PI = [0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab];

/** `quarters·π/2 + rest`. Only the low two bits of the integer `quarters` count. */
export interface Angle {
  readonly quarters: Expr;
  readonly rest: TwoFloat;
}

/** Cody and Waite's reduction: takes the multiple of π/2 away one exact part at a time. */
function reduceSmall(k: ExprBuilder, x: Expr): Angle {
  const n = k.unary("nearest", k.mul(x, 2 / Math.PI));
  const [first, second, third, fourth] = HALF_PI.map((part) => k.mul(n, -part));
  const { high, low } = exactSum(k, k.add(k.add(x, first), second), third);
  return { quarters: lowBitsOf(k, n), rest: { high, low: k.add(low, fourth) } };
}

/** The 96 bits of `TWO_OVER_PI` from the u32 position `start` on, as three words. */
function windowOfTwoOverPi(k: ExprBuilder, start: Expr): Expr[] {
  const firstWord = k.shr(start, 5);
  const shift = k.and(start, 31);
  const word = (offset: number) =>
    TWO_OVER_PI.slice(offset, offset + 5)
      .map((value) => k.constant("u32", value))
      .reduce((other, value, position) => k.select(k.compare("eq", firstWord, position), value, other));
  // Two shifts to the right, because one by 32 would shift by nothing.
  return [0, 1, 2].map((i) => k.or(k.shl(word(i), shift), k.shr(k.shr(word(i + 1), 1), k.sub(31, shift))));
}

/** The upper word of the 64-bit product of two u32. */
function multiplyHigh(k: ExprBuilder, a: Expr, b: Expr): Expr {
  const upper = (x: Expr) => k.shr(x, 16);
  const lower = (x: Expr) => k.and(x, 0xffff);
  const first = k.add(k.mul(upper(a), lower(b)), upper(k.mul(lower(a), lower(b))));
  const second = k.add(k.mul(lower(a), upper(b)), lower(first));
  return k.add(k.mul(upper(a), upper(b)), k.add(upper(first), upper(second)));
}

/** `|x|·2/π` modulo 4, as two words with 62 bits after the point. No float comes within 2⁻³⁰ of a whole number. */
function quarterTurns(k: ExprBuilder, x: Expr): [Expr, Expr] {
  const bits = k.bitcast(k.magnitudeBits(x), "u32");
  const mantissa = k.or(k.and(bits, SMALLEST_NORMAL_BITS - 1), SMALLEST_NORMAL_BITS);
  // |x| is mantissa·2^(field - 150), so the bits before position 32 + (field - 150) - 2 only add whole turns.
  const [top, middle, bottom] = windowOfTwoOverPi(k, k.sub(k.shr(bits, MANTISSA_BITS), 120));
  const fromBottom = multiplyHigh(k, mantissa, bottom);
  const lower = k.add(k.mul(mantissa, middle), fromBottom);
  const carry = k.convert(k.compare("lt", lower, fromBottom), "u32");
  return [k.add(k.add(k.mul(mantissa, top), multiplyHigh(k, mantissa, middle)), carry), lower];
}

/** Payne and Hanek's reduction: multiplies, in integers, by just those bits of 2/π that matter. */
function reduceLarge(k: ExprBuilder, x: Expr): Angle {
  const [upper, lower] = quarterTurns(k, x);
  const piece = (bits: Expr, weight: number) => k.mul(k.convert(k.bitcast(bits, "i32"), "f32"), weight);
  // Read as signed, the fraction is the distance to the nearest quarter turn. It converts exactly in three pieces.
  const leading = piece(k.shl(k.shr(upper, 8), 10), 2 ** -32);
  const fraction = exactSum(k, leading, piece(k.or(k.shl(k.and(upper, 0xff), 16), k.shr(lower, 16)), 2 ** -46));
  const trailing = k.add(fraction.low, piece(k.and(lower, 0xffff), 2 ** -62));
  const { high, low } = split(k, fraction.high);
  const inexact = k.add(k.mul(high, Math.PI / 2 - HALF_PI[0]), k.mul(k.add(low, trailing), Math.PI / 2));
  return {
    quarters: k.bitcast(k.shr(k.add(upper, 1 << 29), 30), "i32"),
    rest: exactSum(k, k.mul(high, HALF_PI[0]), inexact),
  };
}

/** `sin(r) - r` for a reduced `r`. */
function sineCorrection(k: ExprBuilder, r: Expr): Expr {
  const square = k.mul(r, r);
  return k.mul(k.mul(r, square), polynomial(k, square, SIN));
}

/** The sine of an angle, negated where the top bit of `sign` is set. */
function sineOf(k: ExprBuilder, quarters: Expr, { high, low }: TwoFloat, sign: Expr): Expr {
  const square = k.mul(high, high);
  const sine = k.add(high, k.add(low, sineCorrection(k, high)));
  const cosine = k.add(1, k.sub(k.mul(square, polynomial(k, square, COS)), k.mul(high, low)));
  const unsigned = k.select(k.compare("eq", k.and(quarters, 1), 0), sine, cosine);
  // Multiply by ±1, which is computed in parallel with the polynomial. Flipping the result's sign bit instead would
  // move a scalar through an integer register.
  return k.mul(unsigned, flipSign(k, k.constant("f32", 1), k.xor(k.shl(k.shr(quarters, 1), 31), sign)));
}

/** Reduces `|x|` to an `Angle`, by the method that its magnitude needs, and applies `evaluate`. */
function periodic(k: ExprBuilder, x: Expr, evaluate: (angle: Angle) => Expr): Expr {
  const large = k.select(k.isFinite(x), evaluate(reduceLarge(k, x)), Number.NaN);
  const small = evaluate(reduceSmall(k, k.unary("abs", x)));
  return k.rarely(k.compare("gt", k.magnitudeBits(x), LARGE_ANGLE_BITS), large, small);
}

export const sin = (k: ExprBuilder, x: Expr): Expr =>
  periodic(k, x, ({ quarters, rest }) => sineOf(k, quarters, rest, signBit(k, x)));

export const cos = (k: ExprBuilder, x: Expr): Expr =>
  periodic(k, x, ({ quarters, rest }) => sineOf(k, k.add(quarters, 1), rest, k.constant("i32", 0)));

/**
 * Gives the same bits as `sin`, but skips the reduction for a small angle. That matters in a scalar loop, which is
 * bound by latency.
 */
export function scalarSin(k: ExprBuilder, x: Expr): Expr {
  const size = k.unary("abs", x);
  // The short form would lose the sign of a zero.
  const isReduced = k.and(k.compare("lt", size, 0.785), k.compare("gt", size, 0));
  return k.rarely(k.unary("not", isReduced), sin(k, x), k.add(x, sineCorrection(k, x)));
}
