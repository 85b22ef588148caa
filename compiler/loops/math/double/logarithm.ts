/** Logarithms. Each writes its argument as `2ⁿ·(1 + f)`, and uses `log(1 + f) = 2·atanh(s)` with `s = f / (2 + f)`. */
import type { ExprBuilder } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import { exactSum, type TwoFloat } from "../float.ts";
import {
  bitsOf,
  exactProduct,
  fromBits,
  fromSmallInteger,
  isBelow,
  LN2_HIGH,
  LN2_LOW,
  MANTISSA_BITS,
  polynomial,
  series,
} from "./float.ts";

/** `2·atanh(s) ≈ 2s + s³·P(s²)` for |s| ≤ 0.172. */
const ATANH = series(12, (i) => 2 / (2 * i + 3));

const SQRT_HALF_BITS = 0x3fe6a09e667f3bcdn;

/** The error in ⅔ as a float64. */
const TWO_THIRDS_LOW = 2 ** -53 / 3;

/** A finite `x > 0` as `2ⁿ·(1 + f)`, with `1 + f` in `[√½, √2)`. */
function reduce(k: ExprBuilder, x: Expr): { n: Expr; f: Expr } {
  const normal = k.sub(bitsOf(k, k.mul(x, 2 ** 54)), 54 * 2 ** MANTISSA_BITS);
  const bits = k.rarely(k.compare("lt", x, 2 ** -1022), normal, bitsOf(k, x));
  const n = k.shr(k.sub(bits, k.integer(SQRT_HALF_BITS)), MANTISSA_BITS);
  return { n: fromSmallInteger(k, n), f: k.sub(fromBits(k, k.sub(bits, k.shl(n, MANTISSA_BITS))), 1) };
}

/** Whether `x` is anything but finite and positive. */
export const isIrregular = (k: ExprBuilder, x: Expr): Expr =>
  k.unary("not", k.and(k.compare("gt", x, 0), k.compare("lt", x, Number.POSITIVE_INFINITY)));

/** `log(x)`, with a small `correction` added before the last rounding. */
function correctedLog(k: ExprBuilder, x: Expr, correction?: Expr): Expr {
  const { n, f } = reduce(k, x);
  const s = k.div(f, k.add(f, 2));
  const square = k.mul(s, s);
  // 2s = f - s·f, which leaves the largest term exact.
  const shortfall = k.mul(s, k.sub(f, k.mul(square, polynomial(k, square, ATANH.slice(0, 10)))));
  const low = correction ? k.add(k.mul(n, LN2_LOW), correction) : k.mul(n, LN2_LOW);
  const usual = k.add(k.mul(n, LN2_HIGH), k.sub(f, k.sub(shortfall, low)));
  const rare = k.select(
    k.compare("eq", x, 0),
    Number.NEGATIVE_INFINITY,
    k.select(k.compare("lt", x, 0), Number.NaN, x),
  );
  return k.rarely(isIrregular(k, x), rare, usual);
}

export const log = (k: ExprBuilder, x: Expr): Expr => correctedLog(k, x);

export function log1p(k: ExprBuilder, x: Expr): Expr {
  const sum = k.add(x, 1);
  return k.select(isBelow(k, x, 2 ** -54), x, correctedLog(k, sum, k.div(k.sub(x, k.sub(sum, 1)), sum)));
}

/** The logarithm of a finite `x > 0`, to about 64 bits. */
export function wideLog(k: ExprBuilder, x: Expr): TwoFloat {
  const { n, f } = reduce(k, x);
  const s = k.div(f, k.add(f, 2));
  const twice = k.add(s, s);
  // The error from rounding `s`: the remainder of its division, times the derivative of the logarithm.
  const back = exactProduct(k, s, f);
  const lost = k.div(k.sub(k.sub(k.sub(f, twice), back.high), back.low), k.add(s, 1));

  const square = exactProduct(k, s, s);
  const cube = exactProduct(k, square.high, s);
  const factor = exactSum(k, ATANH[0], k.mul(square.high, polynomial(k, square.high, ATANH.slice(1))));
  const curve = exactProduct(k, cube.high, factor.high);
  const curveRest = k.add(
    k.mul(k.add(cube.low, k.mul(square.low, s)), factor.high),
    k.mul(cube.high, k.add(factor.low, TWO_THIRDS_LOW)),
  );

  const linear = exactSum(k, k.mul(n, LN2_HIGH), twice);
  const { high, low } = exactSum(k, linear.high, curve.high);
  return exactSum(k, high, [linear.low, lost, curve.low, curveRest, k.mul(n, LN2_LOW)].reduce(k.add, low));
}
