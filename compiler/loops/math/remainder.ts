/** C's `fmodf`: the exact remainder of a truncating division, with the sign of the dividend. */
import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import {
  bitsOf,
  flipSign,
  fromExponentField,
  INFINITY_BITS,
  MANTISSA_BITS,
  signBit,
  subtractProduct,
} from "./float.ts";

/** Below this, even a GPU's inexact division finds a quotient to within 1. */
const LARGE_QUOTIENT = 2 ** 20;

/** Below this, rounding a quotient up cannot make its product with the divisor overflow. */
const LARGE_OPERAND = 2 ** 126;

/** A remainder in `(-divisor, divisor)`, moved into `[0, divisor)`. */
export const nonNegative = (k: ExprBuilder, rest: Expr, divisor: Expr): Expr =>
  k.add(rest, k.select(k.compare("lt", rest, 0), divisor, 0));

/** `x ≥ 0` as `mantissa·2^(field - 150)`, both i32. */
function decompose(k: ExprBuilder, x: Expr): { mantissa: Expr; field: Expr } {
  const field = k.max(k.shr(bitsOf(k, x), MANTISSA_BITS), 1);
  return { mantissa: k.sub(bitsOf(k, x), k.shl(k.sub(field, 1), MANTISSA_BITS)), field };
}

/** Multiplication of i32 of up to 25 bits, giving the residue nearest to 0. */
function multiplierModulo(k: ExprBuilder, modulus: Expr): (a: Expr, b: Expr) => Expr {
  const float = (x: Expr) => k.convert(x, "f32");
  const reciprocal = k.div(1, float(modulus));
  const reduce = (x: Expr, estimate: Expr) =>
    k.sub(x, k.mul(k.convert(k.unary("nearest", k.mul(estimate, reciprocal)), "i32"), modulus));
  return (a, b) => {
    // The product wraps, but floats estimate its quotient so closely that the difference fits in 32 bits.
    const rough = reduce(k.mul(a, b), k.mul(float(a), float(b)));
    return reduce(rough, float(rough));
  };
}

/** `a mod b` for finite `a ≥ b > 0`: 2 is raised to the gap in exponents by squaring, modulo the mantissa of `b`. */
function remainderOfMantissas(k: ExprBuilder, a: Expr, b: Expr): Expr {
  const dividend = decompose(k, a);
  const divisor = decompose(k, b);
  const multiply = multiplierModulo(k, divisor.mantissa);
  const gap = k.sub(dividend.field, divisor.field);
  const one = k.constant("i32", 1);
  let power = multiply(k.shl(one, k.shr(gap, 4)), one);
  for (const bit of [8, 4, 2, 1]) {
    power = multiply(power, k.select(k.compare("eq", k.and(gap, bit), 0), power, k.add(power, power)));
  }
  const rest = k.convert(nonNegative(k, multiply(power, dividend.mantissa), divisor.mantissa), "f32");
  return k.mul(k.mul(rest, 2 ** -MANTISSA_BITS), fromExponentField(k, divisor.field));
}

function remainderOfAnyFloats(k: ExprBuilder, a: Expr, b: Expr): Expr {
  const aBits = bitsOf(k, a);
  const bBits = bitsOf(k, b);
  const isDivisor = k.and(k.compare("gt", bBits, 0), k.compare("le", bBits, INFINITY_BITS));
  const rest = k.select(k.compare("lt", aBits, bBits), a, remainderOfMantissas(k, a, b));
  return k.select(k.and(k.isFinite(a), isDivisor), rest, Number.NaN);
}

export function fmod(k: ExprBuilder, x: Expr, y: Expr): Expr {
  const a = k.unary("abs", x);
  const b = k.unary("abs", y);
  const quotient = k.unary("nearest", k.div(a, b));
  const usual = nonNegative(k, subtractProduct(k, a, quotient, b), b);
  const isUsual = k.and(k.compare("lt", quotient, LARGE_QUOTIENT), k.compare("lt", k.add(a, b), LARGE_OPERAND));
  return flipSign(k, k.rarely(k.unary("not", isUsual), remainderOfAnyFloats(k, a, b), usual), signBit(k, x));
}
