import type { Dim } from "../../compiler/ir/dim.ts";
import { FLOATS } from "../../compiler/ops/rules/operands.ts";
import { checkNumerics } from "../check-numerics.ts";
import { checkList, checkOptions, checkSize } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkKind, op } from "../primitives/pointwise.ts";
import { mayEqual } from "../primitives/views.ts";
import { reject, required, shapeText, withShape } from "./inputs.ts";

// Ops that return their inputs' values unchanged.

export interface CheckNumericsOptions {
  /** The start of the error message. */
  readonly message: string;
}

export interface EnsureShapeOptions {
  /** `null` or -1 is a size that may be anything. `null` for the whole shape allows any rank. */
  readonly shape: readonly (Dim | null)[] | null;
}

/** Returns `tensor`. Throws if it, or a gradient that passes through it, holds a NaN or an infinity. */
export function CheckNumerics(tensor: TensorLike, options: CheckNumericsOptions): Tensor {
  const caller = "tf.CheckNumerics";
  const message = required(caller, "message", checkOptions(caller, options, ["message"]).message);
  if (typeof message !== "string") reject(caller, "invalid-option", "The option message must be a string");
  return checkNumerics(checkKind(caller, toTensor(caller, tensor), FLOATS), message);
}

/** Returns `input`, and passes its gradient through. To see that gradient, use `debug.printGradient`. */
export const DebugGradientIdentity = (input: TensorLike): Tensor => toTensor("tf.DebugGradientIdentity", input);

/** Returns a new tensor with the values of `x`, which outlives it if `x` is disposed of or donated. */
export function DeepCopy(x: TensorLike): Tensor {
  const a = toTensor("tf.DeepCopy", x);
  return apply("reshape", [a], { shape: a.type.shape });
}

/** Returns `input`. Throws unless it has `shape`. Symbolic sizes are checked when the function is called. */
export function EnsureShape(input: TensorLike, options: EnsureShapeOptions): Tensor {
  const caller = "tf.EnsureShape";
  const shape = required(caller, "shape", checkOptions(caller, options, ["shape"]).shape);
  const x = toTensor(caller, input);
  if (shape === null) return x;
  const own = x.type.shape;
  const asked = checkList(caller, "option shape", shape).map((size) =>
    size === null || size === -1 ? null : checkSize(caller, "option shape", size),
  );
  const target = asked.map((size, axis) => size ?? own[axis]);
  if (asked.length === own.length && own.every((size, axis) => mayEqual(size, target[axis])))
    return withShape(x, target);
  const expected = shapeText(asked.map((size) => size ?? "?"));
  const reason = `Shape of tensor input ${shapeText(own)} is not compatible with expected shape ${expected}`;
  return reject(caller, "shape-mismatch", reason);
}

/** Returns a list of tensors unchanged. */
export const IdentityN = (input: readonly TensorLike[]): Tensor[] =>
  checkList("tf.IdentityN", "input", input).map((x) => toTensor("tf.IdentityN", x as TensorLike));

/** Returns `input`, but treats it as a constant when differentiating. */
export const StopGradient = (input: TensorLike): Tensor => op("stop_gradient", toTensor("tf.StopGradient", input));
