import { erfc } from "../../compiler/loops/math/reference.ts";

// What `Math` lacks, in float64 and by other methods than the library's. Each is good to far better than float32.

const ROOT_TWO_PI = Math.sqrt(2 * Math.PI);
const EULER = 0.5772156649015329;

export const ndtr = (x) => erfc(-x * Math.SQRT1_2) / 2;

export function logNdtr(x) {
  if (x > 0) return Math.log1p(-ndtr(-x));
  if (!(x < -20)) return Math.log(ndtr(x));
  // Laplace's continued fraction.
  let denominator = -x;
  for (let n = 12; n > 0; n--) denominator = -x + n / denominator;
  return (-x * x) / 2 - Math.log(denominator * ROOT_TWO_PI);
}

export function ndtri(p) {
  if (p > 0.5) return -ndtri(1 - p);
  if (!(p > 0)) return p === 0 ? -Infinity : Number.NaN;
  if (p === 0.5) return 0;
  // So near the centre the function is a line.
  if (p > 0.49999) return (p - 0.5) * ROOT_TWO_PI;
  let x = -Math.sqrt(-2 * Math.log(2 * p));
  for (let i = 0; i < 6; i++) x -= (Math.log(ndtr(x) / p) * ndtr(x) * ROOT_TWO_PI) / Math.exp((-x * x) / 2);
  return x;
}

export const sinPi = (x) => Math.sin(Math.PI * (x - Math.round(x))) * (Math.round(x) % 2 === 0 ? 1 : -1);

export function gammaln(x) {
  if (Math.abs(x) === Infinity || (x <= 0 && Number.isInteger(x))) return Infinity;
  if (x < 0) return Math.log(Math.PI / Math.abs(sinPi(x))) - gammaln(1 - x);
  if (Math.abs(x - 1) < 1e-5) return (x - 1) * ((Math.PI ** 2 / 12) * (x - 1) - EULER) + 0;
  if (Math.abs(x - 2) < 1e-5) return gammaln(x - 1) + Math.log(x - 1);
  let y = x;
  let product = 1;
  while (y < 20) product *= y++;
  const rest = 1 / (12 * y) - 1 / (360 * y ** 3) + 1 / (1260 * y ** 5) - 1 / (1680 * y ** 7);
  return (y - 0.5) * Math.log(y) - y + Math.log(ROOT_TWO_PI / product) + rest;
}

export function digamma(x) {
  if (x === -Infinity || (x <= 0 && Number.isInteger(x))) return Number.NaN;
  if (x < 0) return digamma(1 - x) - Math.PI / Math.tan(Math.PI * (x - Math.round(x)));
  let y = x;
  let sum = 0;
  while (y < 20) sum += 1 / y++;
  return (
    Math.log(y) - sum - 1 / (2 * y) - 1 / (12 * y ** 2) + 1 / (120 * y ** 4) - 1 / (252 * y ** 6) + 1 / (240 * y ** 8)
  );
}

export function betaln(a, b) {
  const low = Math.min(a, b);
  const high = Math.max(a, b);
  if (high < 1e6) return gammaln(a) + gammaln(b) - gammaln(a + b);
  return gammaln(low) + low - low * Math.log(high) - (low + high - 0.5) * Math.log1p(low / high);
}
