import { type DType, isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { NUMBERS } from "../../compiler/ops/rules/operands.ts";
import { checkDType, checkInteger } from "../core/arguments.ts";
import { cast, isWhole, promote, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, unflatten } from "../core/trees.ts";
import { powerBySquaring } from "../np/elementwise/whole-power.ts";
import { formula } from "../primitives/formula.ts";
import { checkBroadcast, checkKind, checkReal, op, promoteOperands, toFloat } from "../primitives/pointwise.ts";
import type { Mapped } from "../tree.ts";

/** Returns a tensor, or a tree of them, unchanged, but treats it as a constant when differentiating. */
export function stopGradient<T>(x: T): Mapped<T, Tensor> {
  const leaves: unknown[] = [];
  const structure = flatten(x, leaves);
  const stopped = leaves.map((leaf) => op("stop_gradient", toTensor("lax.stopGradient", leaf as TensorLike)));
  return unflatten(structure, stopped) as Mapped<T, Tensor>;
}

/** Returns `1 / sqrt(x)`. */
export const rsqrt = (x: TensorLike): Tensor => op("rsqrt", toFloat("lax.rsqrt", x));

/** Raises `x` to the integer power `y`, by repeated multiplication. */
export function integerPow(x: TensorLike, y: number): Tensor {
  const caller = "lax.integerPow";
  return powerBySquaring(caller, checkKind(caller, toTensor(caller, x), NUMBERS), checkInteger(caller, "exponent", y));
}

/** Returns `onTrue` where the bool `pred` is true, and `onFalse` elsewhere. */
export function select(pred: TensorLike, onTrue: TensorLike, onFalse: TensorLike): Tensor {
  const condition = toTensor("lax.select", pred);
  if (condition.dtype !== "bool")
    fail("dtype-mismatch", `lax.select needs a bool condition, but got ${condition.dtype}.`);
  return op("select", ...checkBroadcast("lax.select", [condition, ...promote("lax.select", [onTrue, onFalse])]));
}

function division(kind: "div" | "rem", x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands(`lax.${kind}`, [x, y]);
  return op(kind, checkKind(`lax.${kind}`, a, NUMBERS), b);
}

/** Returns `x / y`. Integer division truncates towards zero, and division by zero gives a value with every bit set. */
export const div = (x: TensorLike, y: TensorLike): Tensor => division("div", x, y);

/** Returns the remainder of `div`, which has the sign of `x`. For integers, a divisor of zero gives `x`. */
export const rem = (x: TensorLike, y: TensorLike): Tensor => division("rem", x, y);

/** Limits `x` to the range from `min` to `max`. Where `x` equals a bound, the derivative is 0. */
export function clamp(min: TensorLike, x: TensorLike, max: TensorLike): Tensor {
  const [low, a, high] = promoteOperands("lax.clamp", [min, x, max]);
  checkReal("lax.clamp", a);
  return isFloat(a.dtype) ? formula("lax.clamp", "clamp", low, a, high) : op("min", op("max", a, low), high);
}

/**
 * Converts `operand` to `newDtype`. Conversion to an integer dtype truncates and saturates floats, and wraps integers.
 */
export function convertElementType(operand: TensorLike, newDtype: DType): Tensor {
  const caller = "lax.convertElementType";
  const dtype = checkDType(caller, newDtype);
  // Plain numbers go straight to the new dtype, so that float32 does not round them on the way.
  const direct = isFloat(dtype) || isWhole(caller, operand);
  return direct ? toTensor(caller, operand, dtype) : cast(toTensor(caller, operand), dtype);
}
