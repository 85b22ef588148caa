import { type Formula, type FormulaTerm, safeToSquare } from "./term.ts";

/**
 * `moderate`, except near overflow. There it is `exp(size) / 2`, computed so that it stays finite a little longer than
 * `exp(size)`.
 */
function orHalfExponential(size: FormulaTerm, moderate: FormulaTerm): FormulaTerm {
  const root = size.mul(0.5).exp();
  return size.gt(size.byPrecision(87, 708)).select(root.mul(0.5).mul(root), moderate);
}

function sinh(x: FormulaTerm): FormulaTerm {
  const size = x.abs();
  const grown = size.op("expm1");
  return orHalfExponential(size, grown.add(grown.div(grown.add(1))).mul(0.5)).signedLike(x);
}

function cosh(x: FormulaTerm): FormulaTerm {
  const size = x.abs();
  const grown = size.exp();
  return orHalfExponential(size, grown.add(grown.reciprocal()).mul(0.5));
}

/**
 * `log1p(excess)`. For a huge `size`, `1 + excess` is about `2 * size` and may overflow, so this uses `log(size) +
 * log(2)` instead.
 */
function logForInverseHyperbolic(size: FormulaTerm, excess: FormulaTerm): FormulaTerm {
  const huge = size.gt(safeToSquare(size));
  const logarithm = huge.select(size, excess).log1p();
  return huge.select(logarithm.add(Math.LN2), logarithm);
}

function arcsinh(x: FormulaTerm): FormulaTerm {
  const size = x.abs();
  const square = x.square();
  return logForInverseHyperbolic(size, size.add(square.div(square.add(1).sqrt().add(1)))).signedLike(x);
}

function arccosh(x: FormulaTerm): FormulaTerm {
  const above = x.sub(1);
  return x.lt(1).select(Number.NaN, logForInverseHyperbolic(x, above.add(above.mul(x.add(1)).sqrt())));
}

function arctanh(x: FormulaTerm): FormulaTerm {
  const size = x.abs();
  return size.div(size.rsub(1)).mul(2).log1p().mul(0.5).signedLike(x);
}

function cbrt(x: FormulaTerm): FormulaTerm {
  const size = x.abs();
  const guess = size.log().div(3).exp();
  // `exp` magnifies the rounding error of the logarithm. One step of Newton's method corrects that.
  const root = guess.sub(guess.sub(size.div(guess.square())).div(3));
  return x.eq(0).or(x.isInfinite()).select(x, root.signedLike(x));
}

/** `x * logarithm`, and 0 where `x` is 0 unless `y` is NaN. */
const timesLogarithm = (x: FormulaTerm, y: FormulaTerm, logarithm: FormulaTerm): FormulaTerm =>
  x.eq(0).and(y.op("is_nan").op("not")).select(0, x.mul(logarithm));

/**
 * The slope of `x * log(y)` by `y`. Where `x` is 0 the product is 0 for every `y`, so the slope is 0 at `y = 0` too.
 */
const xlogyPartial = (x: FormulaTerm, y: FormulaTerm): FormulaTerm => x.div(x.eq(0).and(y.eq(0)).select(1, y));

export const EXPONENTIAL = {
  exp2: { value: (x) => x.rpow(2), partials: [(y) => y.mul(Math.LN2)] },
  cbrt: { value: cbrt, partials: [(y) => y.square().rdiv(1 / 3)] },
  sinh: { value: sinh, partials: [(_, x) => x.call("cosh")] },
  cosh: { value: cosh, partials: [(_, x) => x.call("sinh")] },
  arcsinh: { value: arcsinh, partials: [(_, x) => x.call("hypot", 1).reciprocal()] },
  arccosh: { value: arccosh, partials: [(_, x) => x.sub(1).sqrt().mul(x.add(1).sqrt()).reciprocal()] },
  arctanh: { value: arctanh, partials: [(_, x) => x.rsub(1).mul(x.add(1)).reciprocal()] },
  logit: {
    // Near p = 1/2 the odds are near 1, so `log1p(odds - 1)` is more accurate than `log(odds)`.
    value: (p) => p.gt(0.25).select(p.mul(2).sub(1).div(p.rsub(1)).log1p(), p.div(p.rsub(1)).log()),
    partials: [(_, p) => p.mul(p.rsub(1)).reciprocal()],
  },
  log1mexp: {
    value: (x) => x.lt(Math.LN2).select(x.neg().op("expm1").neg().log(), x.neg().exp().neg().log1p()),
    partials: [(_, x) => x.neg().exp().div(x.neg().op("expm1").neg())],
  },
  xlogy: {
    value: (x, y) => timesLogarithm(x, y, y.log()),
    partials: [(_, _x, y) => y.log(), (_, x, y) => xlogyPartial(x, y)],
  },
  xlog1py: {
    value: (x, y) => timesLogarithm(x, y, y.log1p()),
    partials: [(_, _x, y) => y.log1p(), (_, x, y) => xlogyPartial(x, y.add(1))],
  },
} satisfies Record<string, Formula>;
