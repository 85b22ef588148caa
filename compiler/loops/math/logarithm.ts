/**
 * Logarithms. Each writes its argument as `(1 + f) / 2ⁿ`, and takes `log(1 + f)` as `2·atanh(s)`, `s =
 * f / (2 + f)`.
 */
import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import {
  bitsOf,
  EXPONENT_BIAS,
  exactSum,
  fromBits,
  fromExponentField,
  LN2_HIGH,
  LN2_LOW,
  MANTISSA_BITS,
  polynomial,
  SMALLEST_NORMAL_BITS,
  subtractProduct,
  type TwoFloat,
} from "./float.ts";

/** `2·atanh(s) ≈ 2s + s³·P(s²)` for |s| ≤ 0.1716, with a relative error of 8.1e-10. */
const ATANH_DEGREE_7 = [0.66666776, 0.3997758, 0.29870942];

/** The same form and interval, with a relative error of 2.5e-11. */
const ATANH_DEGREE_9 = [0.6666666, 0.40000972, 0.2849877, 0.24279878];

const SQRT2_BITS = 0x3fb504f3;

/** The i32 `n` that puts `x·2ⁿ` in `(√½, √2]`, from the bits of a positive `x`. */
const normalizingShift = (k: ExprBuilder, bits: Expr): Expr => k.shr(k.sub(SQRT2_BITS, bits), MANTISSA_BITS);

function reduce(k: ExprBuilder, bits: Expr): { n: Expr; f: Expr } {
  const shift = normalizingShift(k, bits);
  return { n: k.convert(shift, "f32"), f: k.sub(fromBits(k, k.add(bits, k.shl(shift, MANTISSA_BITS))), 1) };
}

/** The bits of `x ≥ 0`, as if the exponent field could go negative: a subnormal is its bits times 2⁻¹⁴⁹. */
function normalizedBits(k: ExprBuilder, x: Expr): Expr {
  const bits = bitsOf(k, x);
  const normalized = k.sub(bitsOf(k, k.convert(bits, "f32")), 149 << MANTISSA_BITS);
  return k.select(k.compare("lt", bits, SMALLEST_NORMAL_BITS), normalized, bits);
}

/** `log(1 + f) - n·ln 2`. Since `2s = f - s·f`, the leading term is the exact `f`, and only a correction rounds. */
function logOfParts(k: ExprBuilder, { n, f }: { n: Expr; f: Expr }): Expr {
  const s = k.div(f, k.add(f, 2));
  const square = k.mul(s, s);
  const correction = k.mul(s, k.sub(f, k.mul(square, polynomial(k, square, ATANH_DEGREE_7))));
  return k.sub(k.sub(f, k.add(correction, k.mul(n, LN2_LOW))), k.mul(n, LN2_HIGH));
}

/** Whether `x` is anything but a positive normal float. The addition wraps infinity and NaN round to the negatives. */
export function isIrregular(k: ExprBuilder, x: Expr): Expr {
  return k.compare("lt", k.add(bitsOf(k, x), SMALLEST_NORMAL_BITS), 2 * SMALLEST_NORMAL_BITS);
}

function logOfAnyFloat(k: ExprBuilder, x: Expr): Expr {
  const positive = k.select(k.isFinite(x), logOfParts(k, reduce(k, normalizedBits(k, x))), x);
  const signed = k.select(k.compare("lt", bitsOf(k, x), 0), Number.NaN, positive);
  return k.select(k.compare("eq", k.magnitudeBits(x), 0), Number.NEGATIVE_INFINITY, signed);
}

export function log(k: ExprBuilder, x: Expr): Expr {
  return k.rarely(isIrregular(k, x), logOfAnyFloat(k, x), logOfParts(k, reduce(k, bitsOf(k, x))));
}

/** The rounded `1 + x` only chooses `n`; `f = x·2ⁿ - (1 - 2ⁿ)` has all the bits of `x`. */
export function log1p(k: ExprBuilder, x: Expr): Expr {
  const sum = k.add(x, 1);
  const shift = normalizingShift(k, bitsOf(k, sum));
  const power = fromExponentField(k, k.add(shift, EXPONENT_BIAS));
  const usual = logOfParts(k, { n: k.convert(shift, "f32"), f: k.sub(k.mul(x, power), k.sub(1, power)) });
  // Four times the sum is irregular also where 2ⁿ would be subnormal.
  return k.rarely(isIrregular(k, k.mul(sum, 4)), logOfAnyFloat(k, sum), usual);
}

/** `log(x)` to about 29 bits, for a finite `x > 0`. */
export function wideLog(k: ExprBuilder, x: Expr): TwoFloat {
  const { n, f } = reduce(k, normalizedBits(k, x));
  const s = k.div(f, k.add(f, 2));
  const twice = k.add(s, s);
  const square = k.mul(s, s);
  // The error from rounding `s`: the remainder of its division, times the derivative of the logarithm.
  const lost = k.div(subtractProduct(k, k.sub(f, twice), s, f), k.add(s, 1));
  const linear = exactSum(k, k.mul(n, -LN2_HIGH), twice);
  const { high, low } = exactSum(k, linear.high, k.mul(k.mul(s, square), polynomial(k, square, ATANH_DEGREE_9)));
  return { high, low: k.sub(k.add(k.add(low, linear.low), lost), k.mul(n, LN2_LOW)) };
}
