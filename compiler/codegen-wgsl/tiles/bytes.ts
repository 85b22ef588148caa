import { DTYPES, type DType } from "../../ir/dtype.ts";
import type { Kernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";

// The packed dot multiplies signed bytes. A quantized factor is a byte minus a zero point, which is `signed + offset`
// for some signed byte. So Σ a·b = Σ signedA·signedB + offsetB·Σ signedA + offsetA·Σ signedB + terms·offsetA·offsetB,
// exactly.

/** Whether `x` is sure to be in the range of `dtype`. */
function isIn(x: Expr, dtype: DType): boolean {
  const { lowest, highest } = DTYPES[dtype];
  if (x.op === "constant") return x.value >= lowest && x.value <= highest;
  if (x.op === "load") return x.buffer.dtype === dtype;
  if (x.op === "bitcast") return x.operands[0].type !== "f32" && isIn(x.operands[0], dtype);
  return x.op === "select" && x.operands.slice(1).every((choice) => isIn(choice, dtype));
}

/**
 * An offset such that `factor - offset` is always a signed byte, if there is one that is the same for all the terms
 * of a sum.
 */
export function byteOffset(kernel: Kernel, factor: Expr): Expr | undefined {
  const { builder: k, inner } = kernel;
  const [, inside, outside] = factor.operands;
  // Padding is 0, which is what a byte that equals its zero point gives.
  if (factor.op === "select" && outside.op === "constant" && outside.value === 0) return byteOffset(kernel, inside);
  const [byte, zero] = factor.op === "sub" ? factor.operands : [factor, k.constant("i32", 0)];
  const dtype = (["int8", "uint8"] as const).find((each) => isIn(byte, each) && isIn(zero, each));
  if (!dtype || inner.some((variable) => zero.variables.has(variable))) return undefined;
  const middle = dtype === "uint8" ? 128 : 0;
  return zero.op === "constant" ? k.constant("i32", middle - zero.value) : k.sub(middle, zero);
}
