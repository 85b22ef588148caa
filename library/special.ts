import { fail } from "../compiler/ir/location.ts";
import { checkInteger, checkOptions } from "./core/arguments.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";
import { formula } from "./primitives/formula.ts";
import { op, toFloat } from "./primitives/pointwise.ts";

export { type LogsumexpOptions, logsumexp } from "./nn/logsumexp.ts";

/** Returns the error function. */
export const erf = (x: TensorLike): Tensor => op("erf", toFloat("special.erf", x));

/** Returns `1 - erf(x)`, accurate for large `x`. */
export const erfc = (x: TensorLike): Tensor => op("erfc", toFloat("special.erfc", x));

/** Returns the inverse of `erf`, for `x` from -1 to 1. */
export const erfinv = (x: TensorLike): Tensor => op("erfinv", toFloat("special.erfinv", x));

/** Returns the logistic function, `1 / (1 + exp(-x))`. */
export const expit = (x: TensorLike): Tensor => op("logistic", toFloat("special.expit", x));

/** Returns the cumulative distribution function of the standard normal distribution. */
export const ndtr = (x: TensorLike): Tensor => formula("special.ndtr", "ndtr", x);

/** Returns the inverse of `ndtr`, for `p` from 0 to 1. */
export const ndtri = (p: TensorLike): Tensor => formula("special.ndtri", "ndtri", p);

/**
 * Returns `log(ndtr(x))` without underflow. `seriesOrder` has no effect: the series is always summed to full precision.
 */
export function logNdtr(x: TensorLike, options?: { readonly seriesOrder?: number }): Tensor {
  const caller = "special.logNdtr";
  const { seriesOrder = 3 } = checkOptions(caller, options, ["seriesOrder"]);
  if (checkInteger(caller, "seriesOrder", seriesOrder) < 0 || seriesOrder > 30) {
    fail("invalid-option", `The seriesOrder of ${caller} must be from 0 to 30, but got ${seriesOrder}.`);
  }
  return formula(caller, "log_ndtr", x);
}

/** Returns `log(p / (1 - p))`, the inverse of `expit`. */
export const logit = (p: TensorLike): Tensor => formula("special.logit", "logit", p);

/** Returns the logarithm of the absolute value of the gamma function. */
export const gammaln = (x: TensorLike): Tensor => formula("special.gammaln", "gammaln", x);

/** Returns the derivative of `gammaln`. */
export const digamma = (x: TensorLike): Tensor => formula("special.digamma", "digamma", x);

/** Returns the logarithm of the absolute value of the beta function. */
export const betaln = (a: TensorLike, b: TensorLike): Tensor => formula("special.betaln", "betaln", a, b);

/** Returns `x * log(y)`, and 0 where `x` is 0. */
export const xlogy = (x: TensorLike, y: TensorLike): Tensor => formula("special.xlogy", "xlogy", x, y);

/** Returns `x * log1p(y)`, and 0 where `x` is 0. */
export const xlog1py = (x: TensorLike, y: TensorLike): Tensor => formula("special.xlog1py", "xlog1py", x, y);
