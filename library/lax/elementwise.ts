import { fail } from "../../compiler/ir/location.ts";
import { NUMBERS } from "../../compiler/ops/checks.ts";
import { checkInteger } from "../core/arguments.ts";
import { promote, toTensor } from "../core/operands.ts";
import { checkBroadcast, checkKind, op, toFloat } from "../core/pointwise.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, unflatten } from "../core/trees.ts";
import { wholePower } from "../np/whole-power.ts";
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
