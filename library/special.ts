import { op, toFloat } from "./core/pointwise.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";

export { type LogsumexpOptions, logsumexp } from "./nn/logsumexp.ts";
export * from "./special-functions.ts";

/** The error function. */
export const erf = (x: TensorLike): Tensor => op("erf", toFloat("special.erf", x));

/** `1 - erf(x)`, accurate for large `x`. */
export const erfc = (x: TensorLike): Tensor => op("erfc", toFloat("special.erfc", x));

/** The inverse of `erf`, for `x` from -1 to 1. */
export const erfinv = (x: TensorLike): Tensor => op("erfinv", toFloat("special.erfinv", x));

/** The logistic function, `1 / (1 + exp(-x))`. */
export const expit = (x: TensorLike): Tensor => op("logistic", toFloat("special.expit", x));
