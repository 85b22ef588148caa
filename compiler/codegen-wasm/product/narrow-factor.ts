import type { ExprBuilder } from "../../loops/builder.ts";
import { type Expr, type LoadExpr, loadsOf } from "../../loops/expr.ts";
import type { Loop } from "../../loops/loops.ts";
import { ENCODINGS } from "../../ops/primitives/encodings.ts";

export type NarrowEncoding = "float16" | "bfloat16" | "bytes";

/**
 * A factor whose panels can stay as narrow as it is stored: 16-bit floats, or bytes minus a zero point for each column.
 */
export interface NarrowFactor {
  readonly encoding: NarrowEncoding;
  readonly codes: LoadExpr;
  readonly zero: LoadExpr | number;
}

/** Whether `expr` loads through strides alone, with no padding. */
export const isStridedLoad = (expr: Expr): expr is LoadExpr =>
  expr.op === "load" && expr.operands.length === 0 && expr.index.terms.every(({ atom }) => atom.kind === "variable");

export const withoutBitcast = (expr: Expr): Expr => (expr.op === "bitcast" ? withoutBitcast(expr.operands[0]) : expr);

function byteLoad(expr: Expr): LoadExpr | undefined {
  return isStridedLoad(expr) && ["int8", "uint8"].includes(expr.buffer.dtype) ? expr : undefined;
}

function bytesOf(factor: Expr, depth: readonly Loop[]): NarrowFactor | undefined {
  const [stored, offset] = (factor.op === "sub" ? factor.operands : [factor]).map(withoutBitcast);
  const codes = byteLoad(stored);
  const zero = !offset ? 0 : offset.op === "constant" ? offset.value : byteLoad(offset);
  if (!codes || zero === undefined || depth.some(({ variable }) => offset?.variables.has(variable))) return undefined;
  return { encoding: "bytes", codes, zero };
}

/** The column factor `factor`, which `k` built, if it is such a factor. An integer one must be known to fit int16. */
export function narrowFactorOf(k: ExprBuilder, factor: Expr, depth: readonly Loop[]): NarrowFactor | undefined {
  if (factor.type !== "f32") return bytesOf(factor, depth);
  const [codes] = loadsOf(factor);
  if (!codes || !isStridedLoad(codes) || codes.buffer.dtype !== "int16") return undefined;
  // A builder makes one object of equal expressions.
  const decodes = (name: "float16" | "bfloat16"): boolean =>
    ENCODINGS[name].lower(k, codes, k.constant("i32", 0)) === factor;
  const encoding = (["float16", "bfloat16"] as const).find(decodes);
  return encoding && { encoding, codes, zero: 0 };
}
