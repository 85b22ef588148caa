import { isInteger } from "../../compiler/ir/dtype.ts";
import { GELU_CUBIC, GELU_LINEAR } from "../../compiler/ops/primitives/composite/gelu.ts";
import { checkFlag, checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { logaddexp } from "../np/elementwise/transcendental.ts";
import { composite } from "../primitives/composite.ts";
import { formula } from "../primitives/formula.ts";
import { boolToInt32, op, promoteOperands, toFloat } from "../primitives/pointwise.ts";

/** Returns `max(x, 0)`. Its derivative at 0 is 0. */
export const relu = (x: TensorLike): Tensor =>
  composite("relu", [boolToInt32(toTensor("nn.relu", x))], {}, (a) => op("max", a, 0));

export interface GeluOptions {
  /** Whether to use the tanh approximation. The default is true. */
  readonly approximate?: boolean;
}

/** Returns `x` times the cumulative distribution function of the standard normal distribution at `x`. */
export function gelu(x: TensorLike, options?: GeluOptions): Tensor {
  const { approximate = true } = checkOptions("nn.gelu", options, ["approximate"]);
  checkFlag("nn.gelu", "approximate", approximate);
  return composite("gelu", [toFloat("nn.gelu", x)], { approximate }, (a) =>
    approximate
      ? a.mul(op("logistic", a.mul(a.square().mul(GELU_CUBIC).add(GELU_LINEAR))))
      : a.mul(0.5).mul(op("erfc", a.mul(-Math.SQRT1_2))),
  );
}

/** Returns the logistic function, `1 / (1 + exp(-x))`. */
export const sigmoid = (x: TensorLike): Tensor => op("logistic", toFloat("nn.sigmoid", x));

/** Returns `x * sigmoid(x)`. */
export function silu(x: TensorLike): Tensor {
  const a = toFloat("nn.silu", x);
  return a.mul(sigmoid(a));
}

/** Returns `log(1 + exp(x))`, without overflow. */
export const softplus = (x: TensorLike): Tensor => logaddexp(toFloat("nn.softplus", x), 0);

/** Returns `x` where it is not negative, and elsewhere `negativeSlope * x`. The default slope is 0.01. */
export function leakyRelu(x: TensorLike, options?: { readonly negativeSlope?: TensorLike }): Tensor {
  const { negativeSlope = 0.01 } = checkOptions("nn.leakyRelu", options, ["negativeSlope"]);
  const [a, slope] = promoteOperands("nn.leakyRelu", [x, negativeSlope], "float");
  return op("select", a.greaterEqual(0), a, a.mul(slope));
}

/** Returns `x` where it is positive, and elsewhere `alpha * (exp(x) - 1)`. The default `alpha` is 1. */
export function elu(x: TensorLike, options?: { readonly alpha?: TensorLike }): Tensor {
  const { alpha = 1 } = checkOptions("nn.elu", options, ["alpha"]);
  const [a, scale] = promoteOperands("nn.elu", [x, alpha], "float");
  const positive = a.greater(0);
  // The branch that is not taken must not overflow, or its derivative would be NaN.
  const tail = op("select", positive, 0, a).expm1();
  return op("select", positive, a, alpha === 1 ? tail : tail.mul(scale));
}

/** Returns `x` where it is positive, and elsewhere `alpha * (exp(x / alpha) - 1)`. The default `alpha` is 1. */
export function celu(x: TensorLike, options?: { readonly alpha?: TensorLike }): Tensor {
  const { alpha = 1 } = checkOptions("nn.celu", options, ["alpha"]);
  return formula("nn.celu", "celu", x, alpha);
}

/** Returns `(x + sqrt(x² + b)) / 2`, a smooth `relu`. The default `b` is 4. */
export function squareplus(x: TensorLike, options?: { readonly b?: TensorLike }): Tensor {
  const { b = 4 } = checkOptions("nn.squareplus", options, ["b"]);
  return formula("nn.squareplus", "squareplus", x, b);
}

/** Returns `x` clipped to the range from -1 to 1. Its derivative at both ends is 1. */
export function hardTanh(x: TensorLike): Tensor {
  const a = boolToInt32(toTensor("nn.hardTanh", x));
  if (!isInteger(a.dtype)) return formula("nn.hardTanh", "hard_tanh", a);
  return op("sign", a);
}

/** Returns `x` clipped to the range from 0 to 6. Its derivative at both ends is 0. */
export const relu6 = (x: TensorLike): Tensor => formula("nn.relu6", "relu6", x);

/** Returns `elu`, with the scale and `alpha` that keep a mean of 0 and a variance of 1. */
export const selu = (x: TensorLike): Tensor => formula("nn.selu", "selu", x);

/** Returns `x / (|x| + 1)`. */
export const softSign = (x: TensorLike): Tensor => formula("nn.softSign", "soft_sign", x);

/** Returns `log(sigmoid(x))`, without underflow. */
export const logSigmoid = (x: TensorLike): Tensor => formula("nn.logSigmoid", "log_sigmoid", x);

/** Returns `relu6(x + 3) / 6`. */
export const hardSigmoid = (x: TensorLike): Tensor => formula("nn.hardSigmoid", "hard_sigmoid", x);

/** Returns `x * hardSigmoid(x)`. */
export const hardSilu = (x: TensorLike): Tensor => formula("nn.hardSilu", "hard_silu", x);

/** An alias of `hardSilu`. */
export const hardSwish = (x: TensorLike): Tensor => formula("nn.hardSwish", "hard_silu", x);

/** An alias of `silu`. */
export const swish = (x: TensorLike): Tensor => silu(toFloat("nn.swish", x));

/** Returns `x * tanh(softplus(x))`. */
export const mish = (x: TensorLike): Tensor => formula("nn.mish", "mish", x);

/** Returns 0 for `x <= -1`, `x` for `x >= 1`, and `(x + 1)² / 4` in between. */
export const sparsePlus = (x: TensorLike): Tensor => formula("nn.sparsePlus", "sparse_plus", x);

/** Returns `(x + 1) / 2`, clipped to the range from 0 to 1. */
export const sparseSigmoid = (x: TensorLike): Tensor => formula("nn.sparseSigmoid", "sparse_sigmoid", x);

/** Returns `log(1 - exp(-x))`, accurate for any positive `x`. */
export const log1mexp = (x: TensorLike): Tensor => formula("nn.log1mexp", "log1mexp", x);
