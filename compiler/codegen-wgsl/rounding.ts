import type { Expr } from "../loops/expr.ts";

// WGSL lets a driver reassociate floats, and lets its `/` and `sqrt` be a few ulp off. These helpers prevent both.

/** A u32 that is 0 in every thread, though no compiler can tell. Each entry point sets it. */
export const OPAQUE_ZERO = "opaque_zero";

/**
 * `div_f32` and `sqrt_f32` take the driver's result as a guess at the 24 bits of the mantissa, and correct that by its
 * remainder in integers. The products wrap, but the remainder is small, and so comes out exact. Zeros, subnormals,
 * infinities and NaN are left to the driver.
 */
export const ROUNDING_HELPERS = {
  opaque: {
    needs: [],
    code: `fn opaque(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ ${OPAQUE_ZERO}); }`,
  },
  opaque4: {
    needs: [],
    code: `fn opaque4(x: vec4f) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(x) ^ vec4(${OPAQUE_ZERO})); }`,
  },
  div_f32: {
    needs: [],
    code: `fn div_f32(a: f32, b: f32) -> f32 {
  let bits = bitcast<vec2u>(vec2(a, b));
  let fields = (bits >> vec2(23u)) & vec2(255u);
  let m = (bits & vec2(0x7fffffu)) | vec2(0x800000u);
  let shift = u32(m.x < m.y);
  let n = m.x << shift;
  let inverse = 1f / f32(m.y);
  var q = u32(f32(n) * inverse * 8388608f);
  q += bitcast<u32>(i32(floor(f32(bitcast<i32>((n << 23u) - q * m.y)) * inverse)));
  q += u32(bitcast<i32>((n << 23u) - q * m.y) > i32(m.y >> 1u));
  let field = fields.x - fields.y - shift + 126u;
  let rounded = bitcast<f32>(((bits.x ^ bits.y) & 0x80000000u) | ((field << 23u) + q));
  return select(a / b, rounded, max(max(fields.x - 1u, fields.y - 1u), field) < 254u);
}`,
  },
  sqrt_f32: {
    needs: [],
    code: `fn sqrt_f32(x: f32) -> f32 {
  let field = bitcast<u32>(x) >> 23u;
  let n = ((bitcast<u32>(x) & 0x7fffffu) | 0x800000u) << (~field & 1u);
  var q = u32(sqrt(f32(n) * 8388608f));
  q += bitcast<u32>(i32(floor(f32(bitcast<i32>((n << 23u) - q * q)) / f32(2u * q))));
  q += u32(bitcast<i32>((n << 23u) - q * q) > i32(q));
  return select(sqrt(x), bitcast<f32>((((field + 125u) >> 1u) << 23u) + q), field - 1u < 254u);
}`,
  },
};

const isSum = (op: Expr["op"]): boolean => op === "add" || op === "sub";

const hasConstant = (operands: readonly Expr[]): boolean => operands.some(({ op }) => op === "constant");

/**
 * Whether a driver might regroup the float `op` of `operands` with the op that made `operand`: `(x + y) - x` as `y`,
 * `(x * a) * b` as `x * (a * b)`, or `(x - 1) * 3` as `x * 3 - 3`. Such an operand goes through `opaque`. A product and
 * the sum that it feeds may still become one multiply-add.
 */
export function mayRegroup(op: Expr["op"], operands: readonly Expr[], operand: Expr): boolean {
  if (operand.type !== "f32") return false;
  if (op !== "mul") return isSum(op) && isSum(operand.op);
  return operand.op === "mul" || (isSum(operand.op) && hasConstant(operands) && hasConstant(operand.operands));
}
