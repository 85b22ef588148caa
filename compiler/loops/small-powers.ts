import type { ExprBuilder } from "./builder.ts";
import type { Expr } from "./expr.ts";

// A power with a small constant exponent, an integer or an integer and a half, becomes a few multiplications, divisions
// and a square root. Each of those rounds once. These ranges need at most four roundings, which keeps the error within
// 4 ulp.
const WHOLE = { least: -4, most: 5 };
const HALVES = { least: -2.5, most: 3.5 };

/** `x ** n`, for a whole `n` of at least 1. */
function repeatedProduct(k: ExprBuilder, x: Expr, n: number): Expr {
  if (n === 1) return x;
  const half = repeatedProduct(k, x, n >> 1);
  return n % 2 === 0 ? k.mul(half, half) : k.mul(k.mul(half, half), x);
}

// A negative power divides twice, as `1 / x² / x`. In `1 / x³` the divisor would overflow where the result is still
// above 0.

function wholePower(k: ExprBuilder, x: Expr, n: number): Expr {
  if (n === 0) return k.constant(x.type, 1);
  if (n > 0) return repeatedProduct(k, x, n);
  const first = Math.ceil(-n / 2);
  const reciprocal = k.div(1, repeatedProduct(k, x, first));
  return n === -1 ? reciprocal : k.div(reciprocal, repeatedProduct(k, x, -n - first));
}

function halfPower(k: ExprBuilder, x: Expr, exponent: number): Expr {
  const size = k.unary("abs", x);
  // Unlike `sqrt`, C's `pow(x, 0.5)` treats -0 as 0 and -Infinity as Infinity.
  const root = k.unary("abs", k.unary("sqrt", k.select(k.compare("eq", x, -Infinity), size, x)));
  const whole = Math.floor(Math.abs(exponent));
  if (whole === 0) return exponent > 0 ? root : k.div(1, root);
  const product = repeatedProduct(k, size, whole);
  return exponent > 0 ? k.mul(product, root) : k.div(k.div(1, product), root);
}

/** `x ** y` for floats, with C's results for zeros, infinities and NaN. */
export function floatPower(k: ExprBuilder, x: Expr, y: Expr): Expr {
  if (y.op === "constant" && Number.isInteger(2 * y.value)) {
    const isWhole = Number.isInteger(y.value);
    const { least, most } = isWhole ? WHOLE : HALVES;
    if (y.value >= least && y.value <= most) return (isWhole ? wholePower : halfPower)(k, x, y.value);
  }
  return k.call("pow", x, y);
}
