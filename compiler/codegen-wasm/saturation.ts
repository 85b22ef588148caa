import type { ExprBuilder } from "../loops/builder.ts";
import type { Expr } from "../loops/expr.ts";
import { withoutBitcast } from "./product/narrow-factor.ts";

// A fast path for the last step of a quantized layer, which rounds a float and clamps it to a byte.

// Adding this to a small float leaves no bits for a fraction. So the sum is rounded, ties to even, and its low bits
// are the integer.
const ROUNDER = { value: 1.5 * 2 ** 23, bits: 0x4b400000 };

const LARGEST_BOUND = 2 ** 16;

const isSmallInteger = (expr: Expr): expr is Expr & { op: "constant" } =>
  expr.op === "constant" && Number.isInteger(expr.value) && Math.abs(expr.value) <= LARGEST_BOUND;

/** Whether the integer `expr` is a stored byte, or is clamped to small bounds. */
function isNarrow(expr: Expr): boolean {
  if (expr.op === "load") return ["int8", "uint8"].includes(expr.buffer.dtype);
  const [inner, low] = expr.operands;
  if (expr.op !== "max" || expr.type !== "i32" || inner.op !== "min") return false;
  return isSmallInteger(low) && isSmallInteger(inner.operands[1]);
}

/** The float `zero` as an i32, if it is sure to be a small integer. */
function asInteger(k: ExprBuilder, zero: Expr): Expr | undefined {
  if (isSmallInteger(zero)) return k.constant("i32", zero.value);
  const source = zero.op === "convert" ? withoutBitcast(zero.operands[0]) : undefined;
  return source && isNarrow(source) ? k.bitcast(source, "i32") : undefined;
}

/**
 * Rewrites `trunc(value)` as `nearest(x) + zero`, which is how a quantized activation ends. `offset` is `zero` as an
 * i32.
 */
function asRounded(k: ExprBuilder, value: Expr): { x: Expr; zero: Expr; offset: Expr } {
  const none = k.constant("f32", 0);
  const [rounded, zero] = value.op === "add" ? value.operands : [value, none];
  const offset = asInteger(k, zero);
  if (rounded.op === "nearest" && offset) return { x: rounded.operands[0], zero, offset };
  return { x: k.unary("trunc", value), zero: none, offset: k.constant("i32", 0) };
}

/**
 * A cheaper form of `op(a, b)`, if that converts a float to a narrow integer: `max(min(int(nearest(x) + zero), high),
 * low)`. On x64 the saturating conversion alone is seven instructions. Here x is clamped as a float, and one addition
 * rounds and converts.
 */
export function saturateByAdding(k: ExprBuilder, op: "min" | "max", a: Expr, low: Expr): Expr | undefined {
  if (op !== "max" || a.op !== "min" || a.type !== "i32") return undefined;
  const [converted, high] = a.operands;
  if (converted.op !== "convert" || converted.operands[0].type !== "f32") return undefined;
  const [whole] = converted.operands;
  if (!isSmallInteger(low) || !isSmallInteger(high) || low.value > 0 || high.value < 0) return undefined;
  const { x, zero, offset } = asRounded(k, whole);
  // `pmax` gives its first operand where the second is NaN. NaN must become 0, so a lower bound other than that needs a
  // mask.
  const clamped = k.binary("pmin", k.binary("pmax", k.sub(low.value, zero), x), k.sub(high.value, zero));
  const result = k.sub(k.bitcast(k.add(clamped, ROUNDER.value), "i32"), k.sub(ROUNDER.bits, offset));
  return low.value === 0 ? result : k.select(k.compare("eq", x, x), result, 0);
}
