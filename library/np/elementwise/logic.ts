import { DTYPES } from "../../../compiler/ir/dtype.ts";
import type { OpKind } from "../../../compiler/ir/kinds.ts";
import { BITS } from "../../../compiler/ops/rules/operands.ts";
import { promote } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { boolToInt32, checkBroadcast, checkKind, op, promoteOperands, toBool } from "../../primitives/pointwise.ts";

const logical = (caller: string, kind: OpKind, x: TensorLike, y: TensorLike): Tensor =>
  op(kind, ...checkBroadcast(caller, [toBool(caller, x), toBool(caller, y)]));

/** Returns whether both are true, or not zero. */
export const logicalAnd = (x: TensorLike, y: TensorLike): Tensor => logical("np.logicalAnd", "and", x, y);

/** Returns whether either is true, or not zero. */
export const logicalOr = (x: TensorLike, y: TensorLike): Tensor => logical("np.logicalOr", "or", x, y);

/** Returns whether exactly one is true, or not zero. */
export const logicalXor = (x: TensorLike, y: TensorLike): Tensor => logical("np.logicalXor", "xor", x, y);

/** Returns whether `x` is false, or zero. */
export const logicalNot = (x: TensorLike): Tensor => op("not", toBool("np.logicalNot", x));

function bitwise(caller: string, kind: OpKind, x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands(caller, [x, y], "integer");
  return op(kind, checkKind(caller, a, BITS), b);
}

/** Returns `x & y`, of integers or bools. */
export const bitwiseAnd = (x: TensorLike, y: TensorLike): Tensor => bitwise("np.bitwiseAnd", "and", x, y);

/** Returns `x | y`, of integers or bools. */
export const bitwiseOr = (x: TensorLike, y: TensorLike): Tensor => bitwise("np.bitwiseOr", "or", x, y);

/** Returns `x ^ y`, of integers or bools. */
export const bitwiseXor = (x: TensorLike, y: TensorLike): Tensor => bitwise("np.bitwiseXor", "xor", x, y);

/** Returns `~x` of integers, and `!x` of bools. */
export const invert = (x: TensorLike): Tensor =>
  op("not", checkKind("np.invert", promote("np.invert", [x], "integer")[0], BITS));

function shiftOperands(caller: string, x: TensorLike, y: TensorLike): Tensor[] {
  return promoteOperands(caller, [x, y], "integer").map((operand) => boolToInt32(checkKind(caller, operand, BITS)));
}

/** Returns `x << y`. A count that is negative, or the dtype's width or more, gives 0. */
export const leftShift = (x: TensorLike, y: TensorLike): Tensor =>
  op("shift_left", ...shiftOperands("np.leftShift", x, y));

/**
 * Returns `x >> y`, which keeps the sign of a signed dtype. A count that is negative or too wide shifts every bit out.
 */
export function rightShift(x: TensorLike, y: TensorLike): Tensor {
  const [a, count] = shiftOperands("np.rightShift", x, y);
  return op(DTYPES[a.dtype].kind === "signed" ? "shift_right_arithmetic" : "shift_right_logical", a, count);
}
