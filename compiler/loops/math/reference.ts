/** The error function in float64, which `Math` lacks. The relative error is a few ulp, tails included. */

const SQRT_PI = Math.sqrt(Math.PI);

/** Below this the series is used, and from here on the continued fraction. */
const TAIL_START = 1;

/** Past this, erfc is less than the smallest float64. */
const TAIL_END = 28;

/** `exp(-x²)`. The square of a float32 is exact, so no rounding error is magnified by the exponential. */
function gaussian(x: number): number {
  const high = Math.fround(x);
  return Math.exp(-high * high) * Math.exp((high - x) * (high + x));
}

/** `erf(x) = 2/√π · exp(-x²) · Σ 2ⁿ x²ⁿ⁺¹ / (2n + 1)!!`, whose terms never cancel. */
function erfBySeries(x: number): number {
  let sum = 1;
  for (let n = 20; n > 0; n--) sum = 1 + (sum * 2 * x * x) / (2 * n + 1);
  return x * ((2 / SQRT_PI) * gaussian(x) * sum);
}

/** `erfc(x) = exp(-x²)/√π / (x + (1/2) / (x + (2/2) / (x + …)))`, from the innermost term outwards. */
function erfcByFraction(x: number): number {
  if (x > TAIL_END) return 0;
  let denominator = x;
  for (let n = Math.ceil(16 + 220 / (x * x)); n > 0; n--) denominator = x + n / 2 / denominator;
  return gaussian(x) / (SQRT_PI * denominator);
}

export function erf(x: number): number {
  return Math.abs(x) < TAIL_START ? erfBySeries(x) : Math.sign(x) * (1 - erfcByFraction(Math.abs(x)));
}

/** Quicker than `erfc` just below `TAIL_START`, where the subtraction costs it three bits. */
function roughErfc(x: number): number {
  if (Math.abs(x) < TAIL_START) return 1 - erfBySeries(x);
  return x < 0 ? 2 - erfcByFraction(-x) : erfcByFraction(x);
}

export const erfc = (x: number): number => (x > 0.5 ? erfcByFraction(x) : roughErfc(x));

/** Newton's method: on erf near 0, and on the logarithm of erfc, which is nearly a parabola, further out. */
export function erfinv(x: number): number {
  const size = Math.abs(x);
  if (!(size < 1)) return size === 1 ? x * Infinity : Number.NaN;
  if (size < 1e-9) return x * (SQRT_PI / 2);
  let y = Math.sqrt(-Math.log1p(-size * size)) * (SQRT_PI / 2);
  // Each step squares the error, so one that is this small leaves none, and only the last needs every bit of erfc.
  for (let step = y; Math.abs(step) > 1e-8 * y; y -= step) {
    const tail = (Math.abs(step) < 1e-3 * y ? erfc : roughErfc)(y);
    step = (size < 0.5 ? erf(y) - size : tail * Math.log((1 - size) / tail)) / ((2 / SQRT_PI) * gaussian(y));
  }
  return Math.sign(x) * y;
}
