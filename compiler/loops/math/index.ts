/**
 * Expands the math functions into 32-bit arithmetic that every target has, with no tables, loops or fused multiply-add.
 * The polynomials are minimax fits. Each stated error is that of the coefficients after rounding to float32.
 */
import type { ExprBuilder } from "../builder.ts";
import type { Expr, MathFunction } from "../expr.ts";
import { DOUBLE_EXPANSIONS } from "./double/index.ts";
import { erf, erfc } from "./error-function.ts";
import { exp, expm1, expOfNonPositive, logistic, tanh } from "./exponential.ts";
import { erfinv } from "./inverse-error-function.ts";
import { log, log1p } from "./logarithm.ts";
import { pow } from "./power.ts";
import { fmod } from "./remainder.ts";
import { cos, scalarSin, sin } from "./trigonometric.ts";

type Expand = (k: ExprBuilder, ...operands: Expr[]) => Expr;

const EXPANSIONS: Record<MathFunction, Expand> = {
  exp,
  expm1,
  log,
  log1p,
  tanh,
  logistic,
  erf,
  erfc,
  erfinv,
  sin,
  cos,
  pow,
  fmod,
};

export const isMathFunction = (name: string): boolean => Object.hasOwn(EXPANSIONS, name);

/** Whether an expression is `v - max(v)`, as in a softmax, and so never positive. */
function isShiftedByMax({ op, operands: [value, peak] }: Expr): boolean {
  return op === "sub" && peak.op === "reduce" && peak.reducer === "max" && peak.operands[0] === value;
}

/**
 * Picks the expansion of `name` for these operands. `scalar` says that it runs on a CPU without SIMD lanes, where a
 * branch can skip work.
 */
export function expansionOf(
  name: MathFunction,
  [x]: readonly Expr[],
  scalar: boolean,
): { label: string; expand: Expand } {
  if (x.type === "f64") return { label: name, expand: DOUBLE_EXPANSIONS[name] };
  if (name === "exp" && isShiftedByMax(x)) return { label: "exp_below_peak", expand: expOfNonPositive };
  return { label: name, expand: scalar && name === "sin" ? scalarSin : EXPANSIONS[name] };
}

/** Expands `name(operands)` into plain ops. */
export const expandMath = (k: ExprBuilder, name: MathFunction, operands: readonly Expr[], scalar = false): Expr =>
  expansionOf(name, operands, scalar).expand(k, ...operands);
