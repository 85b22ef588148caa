import { erf, erfc, erfinv } from "./error-function.ts";
import { exp, expm1, logistic, tanh } from "./exponential.ts";
import { log, log1p } from "./logarithm.ts";
import { pow } from "./power.ts";
import { fmod } from "./remainder.ts";
import { cos, sin } from "./trigonometric.ts";

/**
 * The math functions in float64, which only a CPU computes. A `rarely` here is a branch, taken if any lane needs it.
 */
export const DOUBLE_EXPANSIONS = { exp, expm1, log, log1p, tanh, logistic, erf, erfc, erfinv, sin, cos, pow, fmod };
