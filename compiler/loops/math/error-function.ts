import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import { scale, wideExp } from "./exponential.ts";
import { clamp, polynomial, split } from "./float.ts";

/**
 * `erf(x) ≈ g / √(g² + π/4)` with `g = x·P(x²)` for |x| ≤ 4, with a relative error of 4.2e-8. P keeps
 * rising beyond.
 */
const ERF = [
  1, 0.3032853, 0.07131952, 0.011164874, 0.0012878416, 8.541325e-5, 2.1653188e-5, -1.3430296e-6, 1.9094878e-7,
];

/**
 * `erfc(x) ≈ exp(t·P(t - ½) - x²) / (1 + x)` with `t = x / (x + 2)` for x in [0, 10.1], with a
 * relative error of 1.5e-8.
 */
const ERFC = [
  -0.5326579, -0.29192373, 0.5181397, -0.08842409, -0.2373389, -0.03681153, 0.2603437, 0.078658536, -0.17776775,
  -0.14106347,
];

/** From here on erfc rounds to 0. */
const ERFC_HIGHEST = 10.1;

/**
 * The quotient damps the error of `g` as erf flattens. It never exceeds 1, and is exactly 1 once `g² + π/4` rounds to
 * `g²`.
 */
export function erf(k: ExprBuilder, x: Expr): Expr {
  const bounded = clamp(k, x, -5, 5);
  const g = k.mul(bounded, polynomial(k, k.mul(bounded, bounded), ERF));
  return k.div(g, k.unary("sqrt", k.add(k.mul(g, g), Math.PI / 4)));
}

export function erfc(k: ExprBuilder, x: Expr): Expr {
  const size = k.binary("pmin", k.unary("abs", x), ERFC_HIGHEST);
  const t = k.div(size, k.add(size, 2));
  const fit = k.mul(t, polynomial(k, k.sub(t, 0.5), ERFC));
  // Rounding x² would cost up to 64 ulp, so it is taken as the exact `high²` and the small `low·(x + high)`.
  const { high, low } = split(k, size);
  const { mantissa, n } = wideExp(k, {
    high: k.unary("neg", k.mul(high, high)),
    low: k.sub(fit, k.mul(low, k.add(size, high))),
  });
  const tail = scale(k, k.div(mantissa, k.add(size, 1)), n);
  return k.select(k.compare("lt", x, 0), k.sub(2, tail), tail);
}
