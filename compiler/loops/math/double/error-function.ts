import type { ExprBuilder } from "../../builder.ts";
import type { Expr } from "../../expr.ts";
import { scale, wideExp } from "./exponential.ts";
import { ERF, ERFC, ERFINV_CENTRE, ERFINV_FLANK, ERFINV_TAIL } from "./fits.ts";
import { exactProduct, flipSign, isBelow, polynomial, signBit } from "./float.ts";
import { log } from "./logarithm.ts";

/** By here erfc has rounded to 0. */
const ERFC_HIGHEST = 28;

const erfNearZero = (k: ExprBuilder, x: Expr): Expr => k.add(x, k.mul(x, polynomial(k, k.mul(x, x), ERF)));

/** `erfc(|x|)` for |x| ≥ ½. Rounding x² would cost hundreds of ulp, so it is taken exactly. */
function tail(k: ExprBuilder, x: Expr): Expr {
  const size = k.binary("pmin", k.unary("abs", x), ERFC_HIGHEST);
  const { mantissa, n } = wideExp(k, exactProduct(k, k.unary("neg", size), size));
  const fit = polynomial(k, k.div(k.sub(size, 4), k.add(size, 4)), ERFC);
  return scale(k, k.div(k.mul(mantissa, fit), k.add(size, 0.5)), n);
}

export const erf = (k: ExprBuilder, x: Expr): Expr =>
  k.rarely(k.unary("not", isBelow(k, x, 1)), flipSign(k, k.sub(1, tail(k, x)), signBit(k, x)), erfNearZero(k, x));

export function erfc(k: ExprBuilder, x: Expr): Expr {
  const far = k.select(k.compare("lt", x, 0), k.sub(2, tail(k, x)), tail(k, x));
  return k.rarely(k.unary("not", isBelow(k, x, 0.5)), far, k.sub(1, erfNearZero(k, x)));
}

/** In terms of `w = -log(1 - x²)`, `erfinv(x) / x` is nearly a straight line, and in the tails nearly `√w`. */
export function erfinv(k: ExprBuilder, x: Expr): Expr {
  const w = k.unary("neg", log(k, k.mul(k.sub(1, x), k.add(1, x))));
  const root = k.unary("sqrt", w);
  const outer = k.select(k.compare("gt", root, 7), root, polynomial(k, k.sub(root, 4.75), ERFINV_TAIL));
  const far = k.select(k.compare("lt", root, 3.5), polynomial(k, k.sub(root, 2.75), ERFINV_FLANK), outer);
  return k.mul(x, k.rarely(k.compare("gt", w, 4), far, polynomial(k, k.sub(w, 2), ERFINV_CENTRE)));
}
