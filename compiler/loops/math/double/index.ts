/** The math functions in float64, which only a CPU computes, one scalar at a time. A `rarely` here is a plain branch. */
export { erf, erfc, erfinv } from "./error-function.ts";
export { exp, expm1, logistic, tanh } from "./exponential.ts";
export { log, log1p } from "./logarithm.ts";
export { pow } from "./power.ts";
export { fmod } from "./remainder.ts";
export { cos, sin } from "./trigonometric.ts";
