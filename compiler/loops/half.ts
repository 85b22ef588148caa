import type { HalfDType } from "../../runtime/half.ts";
import type { ExprBuilder } from "./builder.ts";
import type { Expr } from "./expr.ts";

// Conversions for float16 and bfloat16, which kernels compute in f32. They use integer ops on the bits, so that every
// device gives the same result.

const SIGN = 1 << 31;
const INFINITY = 0x7f800000;
// As the bits of an f32: the least normal float16, and the first power of two that is too large for one.
const FLOAT16_NORMAL = 113 << 23;
const FLOAT16_OVERFLOW = 143 << 23;

/** `magnitude` without its `dropped` low bits, rounded to the nearest with ties to even. */
function dropBits(k: ExprBuilder, magnitude: Expr, dropped: number): Expr {
  const odd = k.and(k.shr(magnitude, dropped), 1);
  return k.and(k.add(k.add(magnitude, (1 << (dropped - 1)) - 1), odd), -1 << dropped);
}

/** `|x|` in units of the smallest subnormal float16, rounded to the nearest integer. */
const subnormalSteps = (k: ExprBuilder, x: Expr): Expr => k.unary("nearest", k.mul(k.unary("abs", x), 2 ** 24));

/** The value of `dtype` that is nearest to the f32 `x`. */
export function roundToHalf(k: ExprBuilder, x: Expr, dtype: HalfDType): Expr {
  const magnitude = k.magnitudeBits(x);
  let size = dropBits(k, magnitude, dtype === "float16" ? 13 : 16);
  if (dtype === "float16") {
    const subnormal = k.bitcast(k.mul(subnormalSteps(k, x), 2 ** -24), "i32");
    const normal = k.select(k.compare("ge", size, FLOAT16_OVERFLOW), INFINITY, size);
    size = k.select(k.compare("lt", magnitude, FLOAT16_NORMAL), subnormal, normal);
  }
  const kept = k.select(k.isNaN(x), 0x7fc00000, size);
  return k.bitcast(k.or(kept, k.and(k.bitcast(x, "i32"), SIGN)), "f32");
}

/** The 16 bits of `x`, which is a value of `dtype`, as i32. */
export function halfBits(k: ExprBuilder, x: Expr, dtype: HalfDType): Expr {
  const top = k.shr(k.bitcast(x, "i32"), 16);
  if (dtype === "bfloat16") return k.and(top, 0xffff);
  const magnitude = k.magnitudeBits(x);
  const normal = k.min(k.shr(k.sub(magnitude, FLOAT16_NORMAL - (1 << 23)), 13), 0x7c00);
  const size = k.select(k.compare("lt", magnitude, FLOAT16_NORMAL), k.convert(subnormalSteps(k, x), "i32"), normal);
  return k.or(k.select(k.isNaN(x), 0x7e00, size), k.and(top, 0x8000));
}

/** The f32 that the low 16 of the i32 `bits` stand for. */
export function halfValue(k: ExprBuilder, bits: Expr, dtype: HalfDType): Expr {
  const top = k.shl(bits, 16);
  if (dtype === "bfloat16") return k.bitcast(top, "f32");
  const magnitude = k.and(bits, 0x7fff);
  const shifted = k.shl(magnitude, 13);
  const subnormal = k.bitcast(k.mul(k.convert(magnitude, "f32"), 2 ** -24), "i32");
  const normal = k.select(
    k.compare("ge", magnitude, 0x7c00),
    k.or(shifted, INFINITY),
    k.add(shifted, FLOAT16_NORMAL - (1 << 23)),
  );
  return k.bitcast(k.or(k.select(k.compare("lt", magnitude, 0x400), subnormal, normal), k.and(top, SIGN)), "f32");
}
