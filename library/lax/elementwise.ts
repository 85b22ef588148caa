import { type DType, isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { NUMBERS } from "../../compiler/ops/rules/operands.ts";
import { checkDType, checkInteger } from "../core/arguments.ts";
import { cast, isWhole, promote, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, unflatten } from "../core/trees.ts";
import { wholePower } from "../np/elementwise/whole-power.ts";
import { formula } from "../primitives/formula.ts";
import { aligned, checkBroadcast, checkKind, checkReal, op, toFloat } from "../primitives/pointwise.ts";
import type { Mapped } from "../tree.ts";

/** Gives a tensor, or a tree of them, back unchanged, and hides it from derivatives. */
export function stopGradient<T>(x: T): Mapped<T, Tensor> {
  const leaves: unknown[] = [];
  const structure = flatten(x, leaves);
  const stopped = leaves.map((leaf) => op("stop_gradient", toTensor("lax.stopGradient", leaf as TensorLike)));
  return unflatten(structure, stopped) as Mapped<T, Tensor>;
}

/** `1 / sqrt(x)`. */
export const rsqrt = (x: TensorLike): Tensor => op("rsqrt", toFloat("lax.rsqrt", x));

/** `x` to the power of the whole number `y`, by multiplying. */
export function integerPow(x: TensorLike, y: number): Tensor {
  const caller = "lax.integerPow";
  return wholePower(caller, checkKind(caller, toTensor(caller, x), NUMBERS), checkInteger(caller, "exponent", y));
}

/** `onTrue` where the bool `pred` holds, and `onFalse` elsewhere. */
export function select(pred: TensorLike, onTrue: TensorLike, onFalse: TensorLike): Tensor {
  const condition = toTensor("lax.select", pred);
  if (condition.dtype !== "bool")
    fail("dtype-mismatch", `lax.select needs a bool condition, but got ${condition.dtype}.`);
  return op("select", ...checkBroadcast("lax.select", [condition, ...promote("lax.select", [onTrue, onFalse])]));
}

function division(kind: "div" | "rem", x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned(`lax.${kind}`, [x, y]);
  return op(kind, checkKind(`lax.${kind}`, a, NUMBERS), b);
}

/** `x / y`. Integers are truncated towards zero, and divided by zero they have every bit set. */
export const div = (x: TensorLike, y: TensorLike): Tensor => division("div", x, y);

/** What `div` leaves over. It has the sign of `x`, and an integer divided by zero is left whole. */
export const rem = (x: TensorLike, y: TensorLike): Tensor => division("rem", x, y);

/** `x`, raised to `min` and then lowered to `max`. Where it equals a bound, no derivative passes. */
export function clamp(min: TensorLike, x: TensorLike, max: TensorLike): Tensor {
  const [low, a, high] = aligned("lax.clamp", [min, x, max]);
  checkReal("lax.clamp", a);
  return isFloat(a.dtype) ? formula("lax.clamp", "clamp", low, a, high) : op("min", op("max", a, low), high);
}

/** `operand` as `newDtype`. Floats truncate and saturate, and integers wrap. */
export function convertElementType(operand: TensorLike, newDtype: DType): Tensor {
  const caller = "lax.convertElementType";
  const dtype = checkDType(caller, newDtype);
  // Plain numbers go straight to the new dtype, so that float32 does not round them on the way.
  const direct = isFloat(dtype) || isWhole(caller, operand);
  return direct ? toTensor(caller, operand, dtype) : cast(toTensor(caller, operand), dtype);
}
