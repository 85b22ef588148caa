import type { Expr } from "../loops/expr.ts";
import type { Code } from "./binaryen/builder.ts";
import type { WasmEmitter } from "./emitter.ts";

// SIMD has no integer division. Division by a constant becomes a multiplication by its fixed-point reciprocal, and
// shifts.

const HIGH_WORDS = [4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31];

/** How many bits the numbers below `divisor` need. */
const bitsBelow = (divisor: number): number => 32 - Math.clz32(divisor - 1);

/** The upper 32 bits of `x * factor`, for a vector of u32. */
function highProduct(e: WasmEmitter, x: Expr, factor: number): Expr {
  const { w, k } = e;
  const operands = [e.vector(x), e.vector(k.constant("u32", factor))];
  const half = (which: "low" | "high", part: number): Code =>
    w.op(`i64x2.extmul_${which}_i32x4_u`, ...operands.map((operand) => operand.get(part)));
  const emitted = e.materialize("u32", true, operands, (part) =>
    w.op("i8x16.shuffle", half("low", part), half("high", part), HIGH_WORDS),
  );
  return e.bind(k.given("high", "u32", [...x.variables]), true, emitted.get);
}

function unsignedQuotient(e: WasmEmitter, x: Expr, divisor: number): Expr {
  const { k } = e;
  const bits = bitsBelow(divisor);
  if (2 ** bits === divisor) return k.shr(x, bits);
  // The reciprocal has 33 bits. Its top bit stands for x itself, which is added by halves so that nothing overflows.
  const reciprocal = (BigInt(2 ** bits - divisor) << 32n) / BigInt(divisor) + 1n;
  const high = highProduct(e, x, Number(reciprocal));
  return k.shr(k.add(high, k.shr(k.sub(x, high), 1)), bits - 1);
}

/**
 * A cheaper form of `op(x, divisor)` for a vector `x`, if they are 32-bit integers and the divisor is a positive
 * constant.
 */
export function divideByConstant(e: WasmEmitter, op: "div" | "rem", x: Expr, divisor: Expr): Expr | undefined {
  const { k } = e;
  if ((x.type !== "i32" && x.type !== "u32") || divisor.op !== "constant" || divisor.value <= 0) return undefined;
  const signedQuotient = (): Expr => {
    const sign = k.shr(x, 31);
    const size = unsignedQuotient(e, k.bitcast(k.unary("abs", x), "u32"), divisor.value);
    return k.sub(k.xor(k.bitcast(size, "i32"), sign), sign);
  };
  const quotient = x.type === "u32" ? unsignedQuotient(e, x, divisor.value) : signedQuotient();
  if (op === "div") return quotient;
  const bits = bitsBelow(divisor.value);
  return k.sub(x, 2 ** bits === divisor.value ? k.shl(quotient, bits) : k.mul(quotient, divisor));
}
