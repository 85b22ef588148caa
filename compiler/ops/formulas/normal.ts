import type { Formula, FormulaTerm } from "./term.ts";

// The standard normal distribution.

const ROOT_TWO_PI = Math.sqrt(2 * Math.PI);

const logKernel = (x: FormulaTerm): FormulaTerm => x.mul(-0.5).mul(x);
const density = (x: FormulaTerm): FormulaTerm => logKernel(x).exp().div(ROOT_TWO_PI);

/** `x²` for `|x| < 64`, as an exact part and a small one. */
function squareInParts(x: FormulaTerm): [FormulaTerm, FormulaTerm] {
  const high = x.mul(64).op("round").div(64);
  return [high.square(), x.sub(high).mul(x.add(high))];
}

function ndtr(x: FormulaTerm): FormulaTerm {
  // Below -40 the result is 0 in any precision.
  const tail = x.op("max", -40).op("min", 0);
  const z = tail.mul(Math.SQRT1_2);
  const [xHigh, xLow] = squareInParts(tail);
  const [zHigh, zLow] = squareInParts(z);
  // The tail falls like exp(-z²), which magnifies the rounding error of z = x / √2. `lost` is the resulting error in
  // z².
  const lost = xHigh.mul(0.5).sub(zHigh).add(xLow.mul(0.5).sub(zLow));
  const half = x.mul(-Math.SQRT1_2).op("erfc").mul(0.5);
  return half.sub(half.mul(lost));
}

/** Below this `ndtr` nears underflow, and `tailSeries` has converged. */
const tailStart = (x: FormulaTerm): number => x.byPrecision(-10, -30);

const oddFactorial = (n: number): number => (n === 0 ? 1 : (2 * n - 1) * oddFactorial(n - 1));

/** `-x * ndtr(x) / density(x)`, for very negative `x`. */
const tailSeries = (x: FormulaTerm): FormulaTerm =>
  x
    .reciprocal()
    .square()
    .series(x.byPrecision(6, 9), (n) => (-1) ** n * oddFactorial(n));

/** `logNdtr` of `x <= 0`, given its `ndtr`. */
function logOfLeft(x: FormulaTerm, probability: FormulaTerm): FormulaTerm {
  const far = x.lt(tailStart(x));
  const logarithm = far.select(tailSeries(x).div(x.neg()), probability).log();
  return far.select(logKernel(x).add(logarithm.sub(Math.log(ROOT_TWO_PI))), logarithm);
}

function logNdtr(x: FormulaTerm): FormulaTerm {
  const smaller = ndtr(x.abs().neg());
  return x.gt(0).select(smaller.neg().log1p(), logOfLeft(x, smaller));
}

function logNdtrSlope(_: FormulaTerm, x: FormulaTerm): FormulaTerm {
  const isFar = x.lt(tailStart(x));
  const far = isFar.select(x, tailStart(x));
  const near = isFar.select(0, x);
  return isFar.select(far.neg().div(tailSeries(far)), density(near).div(near.call("ndtr")));
}

function ndtri(p: FormulaTerm): FormulaTerm {
  const smaller = p.op("min", p.rsub(1));
  const central = smaller.mul(2).sub(1).op("erfinv").mul(Math.SQRT2);
  // In the tails, 2p - 1 has lost the digits of p. There Newton's method solves logNdtr(x) = log(p).
  const goal = smaller.log();
  const square = goal.mul(-2);
  let x = smaller.lt(1e-5).select(
    square
      .sub(square.mul(2 * Math.PI).log())
      .sqrt()
      .neg(),
    central,
  );
  for (let steps = p.byPrecision(2, 3); steps > 0; steps--) {
    const reached = logOfLeft(x, x.mul(-Math.SQRT1_2).op("erfc").mul(0.5));
    x = x.sub(reached.sub(goal).mul(reached.sub(logKernel(x)).exp().mul(ROOT_TWO_PI)));
  }
  const left = smaller.eq(0).select(-Infinity, smaller.lt(0.1).select(x, central));
  return p.gt(0.5).select(left.neg(), left);
}

function ndtriSlope(x: FormulaTerm): FormulaTerm {
  // JAX gives the two ends a slope of 0.
  const atEnd = x.isInfinite();
  return atEnd.select(0, logKernel(atEnd.select(0, x)).neg().exp().mul(ROOT_TWO_PI));
}

export const NORMAL = {
  ndtr: { value: ndtr, partials: [(_, x) => density(x)] },
  log_ndtr: { value: logNdtr, partials: [logNdtrSlope] },
  ndtri: { value: ndtri, partials: [ndtriSlope] },
} satisfies Record<string, Formula>;
