import type { ExprBuilder } from "../builder.ts";
import type { Expr } from "../expr.ts";
import { polynomial } from "./float.ts";
import { log } from "./logarithm.ts";

// In terms of `w = -log(1 - x²)`, `erfinv(x) / x` is nearly a straight line, and in the tails nearly `√w`.

/** `erfinv(x) ≈ x·P(w - 2)` for w in [0, 5], with a relative error of 4.7e-8. */
const CENTRE = [
  1.3772151, 0.24976806, -0.0019677288, -0.0016921428, 0.00021550414, 7.626672e-6, -4.719008e-6, 2.8292516e-7,
  4.95398e-8, -6.198466e-9,
];

/**
 * `erfinv(x) ≈ x·P(√w - 3)` for w in [5, 16], which reaches the last float below 1, with a relative error of 6.4e-8.
 */
const TAIL = [
  2.8329768, 1.0016742, 0.00944064, -0.0076225647, 0.005731712, -0.0036741544, 0.0013617707, 0.000101965925,
  -0.00020680713,
];

/** Where w is 5. One uniform sample in 300 lies beyond. */
const TAIL_START = Math.sqrt(1 - Math.exp(-5));

export function erfinv(k: ExprBuilder, x: Expr): Expr {
  const size = k.unary("abs", x);
  const w = k.unary("neg", log(k, k.mul(k.sub(1, size), k.add(1, size))));
  const tail = k.select(k.compare("eq", size, 1), Infinity, polynomial(k, k.sub(k.unary("sqrt", w), 3), TAIL));
  return k.mul(x, k.rarely(k.compare("gt", size, TAIL_START), tail, polynomial(k, k.sub(w, 2), CENTRE)));
}
