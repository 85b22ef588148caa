import { GELU_CUBIC, GELU_LINEAR } from "../../compiler/ops/gelu.ts";
import { checkFlag, checkOptions } from "../core/arguments.ts";
import { composite } from "../core/composite.ts";
import { toTensor } from "../core/operands.ts";
import { aligned, numeric, op, toFloat } from "../core/pointwise.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { logaddexp } from "../np/transcendental.ts";

/** `max(x, 0)`. Its derivative at 0 is 0. */
export const relu = (x: TensorLike): Tensor =>
  composite("relu", [numeric(toTensor("nn.relu", x))], {}, (a) => op("max", a, 0));

export interface GeluOptions {
  /** Whether to use the tanh approximation. The default is true. */
  readonly approximate?: boolean;
}

/** `x` times the standard normal distribution function at `x`. */
export function gelu(x: TensorLike, options?: GeluOptions): Tensor {
  const { approximate = true } = checkOptions("nn.gelu", options, ["approximate"]);
  checkFlag("nn.gelu", "approximate", approximate);
  return composite("gelu", [toFloat("nn.gelu", x)], { approximate }, (a) =>
    approximate
      ? a.mul(op("logistic", a.mul(a.square().mul(GELU_CUBIC).add(GELU_LINEAR))))
      : a.mul(0.5).mul(op("erfc", a.mul(-Math.SQRT1_2))),
  );
}

/** The logistic function, `1 / (1 + exp(-x))`. */
export const sigmoid = (x: TensorLike): Tensor => op("logistic", toFloat("nn.sigmoid", x));

/** `x * sigmoid(x)`. */
export function silu(x: TensorLike): Tensor {
  const a = toFloat("nn.silu", x);
  return a.mul(sigmoid(a));
}

/** `log(1 + exp(x))`, without overflow. */
export const softplus = (x: TensorLike): Tensor => logaddexp(toFloat("nn.softplus", x), 0);

/** `x` where it is not negative, and elsewhere `negativeSlope * x`. The default slope is 0.01. */
export function leakyRelu(x: TensorLike, options?: { readonly negativeSlope?: TensorLike }): Tensor {
  const { negativeSlope = 0.01 } = checkOptions("nn.leakyRelu", options, ["negativeSlope"]);
  const [a, slope] = aligned("nn.leakyRelu", [x, negativeSlope], "float");
  return op("select", a.greaterEqual(0), a, a.mul(slope));
}

/** `x` where it is positive, and elsewhere `alpha * (exp(x) - 1)`. The default `alpha` is 1. */
export function elu(x: TensorLike, options?: { readonly alpha?: TensorLike }): Tensor {
  const { alpha = 1 } = checkOptions("nn.elu", options, ["alpha"]);
  const [a, scale] = aligned("nn.elu", [x, alpha], "float");
  const positive = a.greater(0);
  // The branch that is not taken must not overflow, or its derivative would be NaN.
  const tail = op("select", positive, 0, a).expm1();
  return op("select", positive, a, alpha === 1 ? tail : tail.mul(scale));
}
