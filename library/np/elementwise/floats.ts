import { type DType, isFloat } from "../../../compiler/ir/dtype.ts";
import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { signBit } from "../../primitives/formula.ts";
import { checkReal, filled, op, promoteOperands, toFloat } from "../../primitives/pointwise.ts";
import { checkBroadcastable } from "../../primitives/views.ts";
import { isinf, isnan } from "./comparison.ts";

// Signs, NaNs and infinities.

/** Returns whether the sign bit is set, as it is in negative numbers and in -0. */
export function signbit(x: TensorLike): Tensor {
  const a = checkReal("np.signbit", toTensor("np.signbit", x));
  return isFloat(a.dtype) ? signBit(a) : op("lt", a, 0);
}

/** Returns the magnitude of `x` with the sign bit of `y`, as floats. */
export function copysign(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.copysign", [x, y], "float");
  const magnitude = op("abs", checkReal("np.copysign", a));
  return op("select", signBit(b), op("neg", magnitude), magnitude);
}

/** Returns the absolute value, as floats. */
export const fabs = (x: TensorLike): Tensor => op("abs", checkReal("np.fabs", toFloat("np.fabs", x)));

/** Returns the step function: 0 where `x` is negative, 1 where it is positive, and `atZero` where it is zero. */
export function heaviside(x: TensorLike, atZero: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.heaviside", [x, atZero], "float");
  const otherwise = op("select", op("is_nan", checkReal("np.heaviside", a)), a, b);
  return op("select", op("lt", a, 0), 0, op("select", op("gt", a, 0), 1, otherwise));
}

function ignoringNaN(caller: string, beats: "gt" | "lt", x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands(caller, [x, y]);
  return op("select", op("or", op(beats, checkReal(caller, a), b), isnan(b)), a, b);
}

/** Returns the greater of `x` and `y`, or the one that is not NaN. */
export const fmax = (x: TensorLike, y: TensorLike): Tensor => ignoringNaN("np.fmax", "gt", x, y);

/** Returns the lesser of `x` and `y`, or the one that is not NaN. */
export const fmin = (x: TensorLike, y: TensorLike): Tensor => ignoringNaN("np.fmin", "lt", x, y);

function isInfinity(caller: string, side: "gt" | "lt", x: TensorLike): Tensor {
  const a = checkReal(caller, toTensor(caller, x));
  return isFloat(a.dtype) ? op("and", isinf(a), op(side, a, 0)) : filled(a.type.shape, 0, "bool");
}

/** Returns whether each element is `Infinity`. */
export const isposinf = (x: TensorLike): Tensor => isInfinity("np.isposinf", "gt", x);

/** Returns whether each element is `-Infinity`. */
export const isneginf = (x: TensorLike): Tensor => isInfinity("np.isneginf", "lt", x);

const LARGEST: Partial<Record<DType, number>> = {
  float16: 65504,
  bfloat16: (2 - 2 ** -7) * 2 ** 127,
  float32: (2 - 2 ** -23) * 2 ** 127,
  float64: Number.MAX_VALUE,
};

export interface NanToNumOptions {
  /** Has no effect, since tensors never change. */
  readonly copy?: boolean;
  /** Replaces NaN. The default is 0. */
  readonly nan?: TensorLike;
  /** Replaces `Infinity`. The default is the largest finite value of the dtype. */
  readonly posinf?: TensorLike | null;
  /** Replaces `-Infinity`. The default is the lowest finite value of the dtype. */
  readonly neginf?: TensorLike | null;
}

/** Returns `x` with finite numbers in place of NaN and the infinities. */
export function nanToNum(x: TensorLike, options?: NanToNumOptions): Tensor {
  const caller = "np.nanToNum";
  const { copy = true, nan = 0, posinf, neginf } = checkOptions(caller, options, ["copy", "nan", "posinf", "neginf"]);
  checkFlag(caller, "copy", copy);
  const a = checkReal(caller, toTensor(caller, x));
  const largest = LARGEST[a.dtype];
  if (largest === undefined) return a;
  const replace = (where: Tensor, what: string, value: TensorLike, rest: Tensor): Tensor => {
    const replacement = toTensor(caller, value, a.dtype);
    return op("select", where, checkBroadcastable(caller, `the option ${what}`, replacement, a.type.shape), rest);
  };
  const numbers = replace(isnan(a), "nan", nan, a);
  const capped = replace(isposinf(numbers), "posinf", posinf ?? largest, numbers);
  return replace(isneginf(capped), "neginf", neginf ?? -largest, capped);
}
