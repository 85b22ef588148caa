import { withinHalfTurn } from "./circular.ts";
import type { Formula, FormulaTerm } from "./term.ts";

// Each function uses a Taylor series about one of its zeros, a recurrence up to LARGE, Stirling's series beyond that,
// and a reflection formula for negative arguments.

const LARGE = 9;
const EULER = 0.5772156649015329;

/** B₂, B₄, B₆ and so on. */
const BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510];

/** The positive zero of digamma is 1 + ZERO_HIGH + ZERO_LOW. A float32 holds the first part exactly. */
const ZERO_HIGH = 7744902 / 2 ** 24;
const ZERO_LOW = 0.208677528165629 / 2 ** 24;

/** Hurwitz's `Σ (q + n)⁻ˢ`, by the Euler–Maclaurin formula. */
function zeta(s: number, q: number): number {
  const direct = 16;
  const end = q + direct;
  let sum = end ** (1 - s) / (s - 1) + end ** -s / 2;
  let factor = (s / 2) * end ** (-s - 1);
  BERNOULLI.forEach((number, i) => {
    sum += number * factor;
    factor *= ((s + 2 * i + 1) * (s + 2 * i + 2)) / ((2 * i + 3) * (2 * i + 4) * end * end);
  });
  for (let n = direct - 1; n >= 0; n--) sum += (q + n) ** -s;
  return sum;
}

/** `Σ B₂ₖ / (divisor(2k) · x²ᵏ⁻²)`. */
const bernoulliSeries = (x: FormulaTerm, divisor: (order: number) => number): FormulaTerm =>
  x
    .reciprocal()
    .square()
    .series(x.byPrecision(3, 8), (n) => BERNOULLI[n] / divisor(2 * n + 2));

/** `gammaln(x)` minus Stirling's approximation of it. */
const stirlingCorrection = (x: FormulaTerm): FormulaTerm => bernoulliSeries(x, (order) => order * (order - 1)).div(x);

const isPole = (x: FormulaTerm): FormulaTerm => x.op("le", 0).and(x.eq(x.op("floor")));

/** `gammaln` for `x ≥ -1/2`. */
function gammalnOfRight(x: FormulaTerm): FormulaTerm {
  const whole = x.op("round");
  const z = x.sub(whole);
  const coefficient = (n: number): number => (n === 0 ? 1 - EULER : ((-1) ** (n + 1) * zeta(n + 1, 2)) / (n + 1));
  const nearTwo = z.series(x.byPrecision(12, 26), coefficient).mul(z);
  // The recurrence that leads from Γ(2 + z) to Γ(x): a divisor if x is below 2, and a factor if it is above.
  let steps = whole.eq(0).select(x.mul(x.add(1)).abs(), whole.eq(1).select(x, 1));
  for (let k = 2; k < LARGE; k++) steps = steps.mul(whole.gt(k).select(z.add(k), 1));
  const large = x.gt(LARGE);
  const logarithm = large.select(x, steps).log();
  const stirling = x
    .sub(0.5)
    .mul(logarithm.sub(1))
    .add(stirlingCorrection(x).add((Math.log(2 * Math.PI) - 1) / 2));
  return large.select(stirling, nearTwo.add(whole.lt(2).select(logarithm.neg(), logarithm)));
}

function gammaln(x: FormulaTerm): FormulaTerm {
  const left = x.lt(-0.5);
  const right = gammalnOfRight(left.select(x.neg(), x));
  const reflected = withinHalfTurn(x).op("sin").mul(x).abs().rdiv(Math.PI).log().sub(right);
  return isPole(x).select(Infinity, left.select(reflected, right));
}

function digammaOfRight(x: FormulaTerm): FormulaTerm {
  const whole = x.op("floor");
  const fraction = x.sub(whole);
  const z = fraction.sub(ZERO_HIGH).sub(ZERO_LOW);
  let sum = z.series(x.byPrecision(18, 38), (n) => (-1) ** n * zeta(n + 2, 1 + ZERO_HIGH + ZERO_LOW)).mul(z);
  for (let k = 1; k < LARGE - 1; k++) sum = sum.add(whole.gt(k).select(fraction.add(k).reciprocal(), 0));
  const rest = bernoulliSeries(x, (order) => order)
    .div(x)
    .add(0.5)
    .div(x);
  return x.lt(LARGE).select(x.lt(1).select(sum.sub(x.reciprocal()), sum), x.log().sub(rest));
}

function digamma(x: FormulaTerm): FormulaTerm {
  const left = x.lt(0);
  const right = digammaOfRight(left.select(x.rsub(1), x));
  const angle = withinHalfTurn(x);
  const reflected = right.sub(angle.op("cos").mul(Math.PI).div(angle.op("sin")));
  return isPole(x).select(Number.NaN, left.select(reflected, right));
}

function trigamma(x: FormulaTerm): FormulaTerm {
  const left = x.lt(0);
  const start = left.select(x.rsub(1), x);
  const end = start.add(LARGE);
  let sum = bernoulliSeries(end, () => 1)
    .div(end)
    .add(0.5)
    .div(end)
    .add(1)
    .div(end);
  for (let k = LARGE - 1; k >= 0; k--) sum = sum.add(start.add(k).reciprocal().square());
  const pole = withinHalfTurn(left.select(x, 0.5)).op("sin").rdiv(Math.PI);
  return left.select(pole.square().sub(sum), sum);
}

/**
 * For an integer `b > 0`, `Γ(a) / Γ(a + b)` is the reciprocal of a polynomial in `a` that has the same magnitude at `1
 * - a - b`. Where this returns true, `betaln` evaluates it there, away from the poles of the two gammas.
 */
const reflects = (a: FormulaTerm, b: FormulaTerm): FormulaTerm =>
  b
    .gt(0)
    .and(b.eq(b.op("floor")))
    .and(a.add(b).op("le", 0));

function betaln(a: FormulaTerm, b: FormulaTerm): FormulaTerm {
  const low = a.op("min", b);
  const high = a.op("max", b);
  const value = betalnByGammas(reflects(low, high).select(a.add(b).rsub(1), low), high);
  // Two poles in the numerator outweigh the one in the denominator.
  return isPole(a).and(isPole(b)).select(Infinity, value);
}

function betalnByGammas(a: FormulaTerm, b: FormulaTerm): FormulaTerm {
  const low = a.op("min", b);
  const high = a.op("max", b);
  const total = a.add(b);
  // For large arguments the logarithms nearly cancel, so Stirling's formulas are subtracted term by term.
  const growth = low.div(high).log1p();
  const logHigh = high.log();
  const rest = stirlingCorrection(high).sub(stirlingCorrection(total));
  const oneLarge = rest.sub(
    total
      .sub(0.5)
      .mul(growth)
      .add(low.mul(logHigh.sub(1))),
  );
  const leading = low.sub(0.5).mul(high.div(low).log1p()).add(high.mul(growth)).add(logHigh.mul(0.5));
  const bothLarge = rest
    .add(stirlingCorrection(low))
    .add(Math.log(2 * Math.PI) / 2)
    .sub(leading);
  const difference = high
    .op("min", total)
    .gt(LARGE)
    .select(oneLarge, gammaln(high).sub(gammaln(total)));
  return low.gt(LARGE).select(bothLarge, gammaln(low).add(difference));
}

/**
 * `digamma(a) - digamma(a + b)`. For large arguments the two nearly cancel, so their series are subtracted term by
 * term.
 */
function digammaDifference(a: FormulaTerm, b: FormulaTerm): FormulaTerm {
  const large = a.op("min", a.add(b)).gt(LARGE);
  // Keep the unused branch finite, or it would put a NaN in the second derivative.
  const start = large.select(a, LARGE);
  const step = large.select(b, 0);
  const end = start.add(step);
  const rest = (x: FormulaTerm): FormulaTerm => bernoulliSeries(x, (order) => order).div(x.square());
  const growth = step.div(start);
  const bySeries = rest(end).sub(rest(start)).sub(growth.div(end).mul(0.5)).sub(growth.log1p());
  return large.select(bySeries, a.call("digamma").sub(a.add(b).call("digamma")));
}

function betalnSlope(a: FormulaTerm, b: FormulaTerm): FormulaTerm {
  const reflected = reflects(a, b);
  const slope = digammaDifference(reflected.select(a.add(b).rsub(1), a), b);
  return reflected.select(slope.neg(), slope);
}

export const GAMMA = {
  gammaln: { value: (x) => x.eq(Infinity).select(x, gammaln(x)), partials: [(_, x) => x.call("digamma")] },
  digamma: { value: digamma, partials: [(_, x) => trigamma(x)] },
  betaln: { value: betaln, partials: [(_, a, b) => betalnSlope(a, b), (_, a, b) => betalnSlope(b, a)] },
} satisfies Record<string, Formula>;
