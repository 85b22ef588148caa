/** C's `fmod`: the exact remainder of a truncating division, with the sign of the dividend. */
import type { ExprBuilder } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import { nonNegative } from "../remainder.ts";
import { bitsOf, flipSign, fromBits, fromExponentField, MANTISSA_BITS, signBit } from "./float.ts";

/** Below this, the product of a quotient with either half of the divisor is exact. */
const LARGE_QUOTIENT = 2 ** 24;

/** Below this, rounding a quotient up cannot make its product with the divisor overflow. */
const LARGE_OPERAND = 2 ** 1022;

/** `x ≥ 0` as `mantissa·2^(field - 1075)`, both i64. */
function decompose(k: ExprBuilder, x: Expr): { mantissa: Expr; field: Expr } {
  const field = k.max(k.shr(bitsOf(k, x), MANTISSA_BITS), 1);
  return { mantissa: k.sub(bitsOf(k, x), k.shl(k.sub(field, 1), MANTISSA_BITS)), field };
}

/** `a mod b` for finite `a ≥ b > 0`: 2 is raised to the gap in exponents by squaring, modulo the mantissa of `b`. */
function remainderOfMantissas(k: ExprBuilder, a: Expr, b: Expr): Expr {
  const dividend = decompose(k, a);
  const divisor = decompose(k, b);
  const modulus = k.max(divisor.mantissa, 1);
  const float = (x: Expr): Expr => k.convert(x, "f64");
  // The product wraps, but floats estimate its quotient so closely that the difference fits in 64 bits.
  const multiply = (x: Expr, y: Expr): Expr => {
    const quotient = k.convert(k.div(k.mul(float(x), float(y)), float(modulus)), "i64");
    return k.binary("rem", k.sub(k.mul(x, y), k.mul(quotient, modulus)), modulus);
  };
  const gap = k.sub(dividend.field, divisor.field);
  let power = k.binary("rem", k.shl(1, k.shr(gap, 6)), modulus);
  for (const bit of [5, 4, 3, 2, 1, 0]) power = multiply(power, k.shl(power, k.and(k.shr(gap, bit), 1)));
  const rest = float(nonNegative(k, multiply(power, dividend.mantissa), modulus));
  return k.mul(k.mul(rest, 2 ** -MANTISSA_BITS), fromExponentField(k, divisor.field));
}

function remainderOfAnyFloats(k: ExprBuilder, a: Expr, b: Expr): Expr {
  const isDefined = k.and(k.compare("lt", a, Number.POSITIVE_INFINITY), k.compare("gt", b, 0));
  return k.select(isDefined, k.select(k.compare("lt", a, b), a, remainderOfMantissas(k, a, b)), Number.NaN);
}

export function fmod(k: ExprBuilder, x: Expr, y: Expr): Expr {
  const a = k.unary("abs", x);
  const b = k.unary("abs", y);
  const quotient = k.unary("nearest", k.div(a, b));
  const high = fromBits(k, k.and(bitsOf(k, b), -(2 ** 27)));
  const usual = nonNegative(k, k.sub(k.sub(a, k.mul(quotient, high)), k.mul(quotient, k.sub(b, high))), b);
  const isUsual = k.and(k.compare("lt", quotient, LARGE_QUOTIENT), k.compare("lt", k.add(a, b), LARGE_OPERAND));
  return flipSign(k, k.rarely(k.unary("not", isUsual), remainderOfAnyFloats(k, a, b), usual), signBit(k, x));
}
