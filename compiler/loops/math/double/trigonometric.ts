/** sin and cos. Both write `|x|` as a whole number of quarter turns and a rest of at most about π/4. */
import type { ExprBuilder } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import { exactSum } from "../float.ts";
import type { Angle } from "../trigonometric.ts";
import { HALF_PI, TWO_OVER_PI } from "./fits.ts";
import {
  bitsOf,
  exactProduct,
  exactSumOfAny,
  factorial,
  flipSign,
  isBelow,
  lowBitsOf,
  MANTISSA_BITS,
  polynomial,
  series,
  signBit,
} from "./float.ts";

/** `sin(r) ≈ r + r³·P(r²)` and `cos(r) ≈ 1 + r²·P(r²)`, for |r| ≤ π/4. */
const SIN = series(8, (i) => (i % 2 ? 1 : -1) / factorial(2 * i + 3));
const COS = series(8, (i) => (i % 2 ? 1 : -1) / factorial(2 * i + 2));

/** The error in π/2 as a float64. */
const HALF_PI_LOW = 6.123233995736766e-17;

const LARGE_ANGLE = 2 ** 20;

/** Cody and Waite's reduction: takes the multiple of π/2 away one exact part at a time. */
function reduceSmall(k: ExprBuilder, x: Expr): Angle {
  const n = k.unary("nearest", k.mul(x, 2 / Math.PI));
  const [first, second, third, fourth] = HALF_PI.map((part) => k.mul(n, -part));
  const rough = exactSumOfAny(k, k.add(x, first), second);
  const { high, low } = exactSumOfAny(k, rough.high, third);
  return { quarters: lowBitsOf(k, n), rest: { high, low: k.add(k.add(low, rough.low), fourth) } };
}

const lowerHalf = (k: ExprBuilder, x: Expr): Expr => k.and(x, 2 ** 32 - 1);
const upperHalf = (k: ExprBuilder, x: Expr): Expr => lowerHalf(k, k.shr(x, 32));

/** The 192 bits of `TWO_OVER_PI` from the position `start` on, as three words. */
function windowOfTwoOverPi(k: ExprBuilder, start: Expr): Expr[] {
  const firstWord = k.shr(start, 6);
  const shift = k.and(start, 63);
  const word = (offset: number): Expr =>
    TWO_OVER_PI.slice(offset, offset + TWO_OVER_PI.length - 3)
      .map((value) => k.integer(BigInt.asIntN(64, value)))
      .reduce((other, value, position) => k.select(k.compare("eq", firstWord, position), value, other));
  const mask = k.sub(k.shl(1, shift), 1);
  return [0, 1, 2].map((i) => k.or(k.shl(word(i), shift), k.and(k.shr(word(i + 1), k.sub(64, shift)), mask)));
}

/** The upper word of the 128-bit product of two words without sign. */
function multiplyHigh(k: ExprBuilder, a: Expr, b: Expr): Expr {
  const upper = (x: Expr) => upperHalf(k, x);
  const lower = (x: Expr) => lowerHalf(k, x);
  const first = k.add(k.mul(upper(a), lower(b)), upper(k.mul(lower(a), lower(b))));
  const second = k.add(k.mul(lower(a), upper(b)), lower(first));
  return k.add(k.mul(upper(a), upper(b)), k.add(upper(first), upper(second)));
}

/** `x·2/π` modulo 4, as two words with 126 bits after the point. No float comes within 2⁻⁶² of a whole number. */
function quarterTurns(k: ExprBuilder, x: Expr): [Expr, Expr] {
  const mantissa = k.or(k.and(bitsOf(k, x), 2 ** MANTISSA_BITS - 1), 2 ** MANTISSA_BITS);
  // x is mantissa·2^(field - 1075), so the bits before position 64 + (field - 1075) - 2 only add whole turns.
  const [top, middle, bottom] = windowOfTwoOverPi(k, k.sub(k.shr(bitsOf(k, x), MANTISSA_BITS), 1013));
  const fromMiddle = k.mul(mantissa, middle);
  const lower = k.add(fromMiddle, multiplyHigh(k, mantissa, bottom));
  // The addend is below 2⁶³, so there was a carry exactly if the top bit went from set to clear.
  const carry = k.convert(k.and(k.compare("lt", fromMiddle, 0), k.compare("ge", lower, 0)), "i64");
  return [k.add(k.add(k.mul(mantissa, top), multiplyHigh(k, mantissa, middle)), carry), lower];
}

/** Payne and Hanek's reduction: multiplies, in integers, by just those bits of 2/π that matter. */
function reduceLarge(k: ExprBuilder, x: Expr): Angle {
  const [upper, lower] = quarterTurns(k, x);
  const piece = (bits: Expr, weight: number): Expr => k.mul(k.convert(bits, "f64"), weight);
  // Read as signed, the fraction is the distance to the nearest quarter turn. It converts exactly in four pieces.
  const leading = exactSum(k, piece(k.shr(k.shl(upper, 2), 34), 2 ** -30), piece(lowerHalf(k, upper), 2 ** -62));
  const fraction = exactSumOfAny(k, leading.high, piece(upperHalf(k, lower), 2 ** -94));
  const trailing = k.add(k.add(leading.low, fraction.low), piece(lowerHalf(k, lower), 2 ** -126));
  const { high, low } = exactProduct(k, fraction.high, Math.PI / 2);
  const inexact = k.add(low, k.add(k.mul(trailing, Math.PI / 2), k.mul(fraction.high, HALF_PI_LOW)));
  return { quarters: k.shr(k.add(upper, 2 ** 61), 62), rest: exactSum(k, high, inexact) };
}

/** The sine of `|x|` and `offset` more quarter turns. */
function sineOfMagnitude(k: ExprBuilder, x: Expr, offset: number): Expr {
  const evaluate = ({ quarters, rest: { high, low } }: Angle): Expr => {
    const square = k.mul(high, high);
    const turned = k.add(quarters, offset);
    const sine = k.add(high, k.add(low, k.mul(k.mul(high, square), polynomial(k, square, SIN))));
    const cosine = k.add(1, k.sub(k.mul(square, polynomial(k, square, COS)), k.mul(high, low)));
    return flipSign(k, k.select(k.compare("eq", k.and(turned, 1), 0), sine, cosine), k.shl(k.shr(turned, 1), 63));
  };
  const size = k.unary("abs", x);
  const large = k.select(isBelow(k, x, Number.POSITIVE_INFINITY), evaluate(reduceLarge(k, size)), Number.NaN);
  return k.rarely(k.compare("gt", size, LARGE_ANGLE), large, evaluate(reduceSmall(k, size)));
}

export const sin = (k: ExprBuilder, x: Expr): Expr => flipSign(k, sineOfMagnitude(k, x, 0), signBit(k, x));

export const cos = (k: ExprBuilder, x: Expr): Expr => sineOfMagnitude(k, x, 1);
