import { type Formula, type FormulaOperand, type FormulaTerm, safeToSquare } from "./term.ts";

/** The angle of the point `(x, y)` in the first quadrant. */
function firstQuadrant(y: FormulaTerm, x: FormulaOperand): FormulaTerm {
  const low = y.op("min", x);
  const high = y.op("max", x);
  // Two zeros lie on the axis, and two infinities on the diagonal.
  const ratio = low.eq(high).select(low.op("sign"), low.div(high));
  // Above a ratio of 1/2, measure the angle from the diagonal. Then |t| ≤ 1/2, and each term of the series gains two
  // bits.
  const far = ratio.gt(0.5);
  const t = far.select(ratio.sub(1).div(ratio.add(1)), ratio);
  const square = t.square();
  const rest = square.series(y.byPrecision(10, 24), (n) => (-1) ** (n + 1) / (2 * n + 3));
  const near = t.add(t.mul(square).mul(rest));
  const angle = far.select(near.add(Math.PI / 4), near);
  return y.gt(x).select(angle.rsub(Math.PI / 2), angle);
}

function upperHalf(y: FormulaTerm, x: FormulaTerm): FormulaTerm {
  const angle = firstQuadrant(y, x.abs());
  return x.signBit().select(angle.rsub(Math.PI), angle);
}

/** `sqrt(1 - x²)`. */
const otherLeg = (x: FormulaTerm): FormulaTerm => x.rsub(1).mul(x.add(1)).sqrt();

/** `leg / (x² + y²)`, without overflow. */
function overSumOfSquares(leg: FormulaTerm, x: FormulaTerm, y: FormulaOperand): FormulaTerm {
  const length = x.call("hypot", y);
  return leg.div(length).div(length);
}

function hypot(x: FormulaTerm, y: FormulaTerm): FormulaTerm {
  const limit = safeToSquare(x);
  const size = x.abs().add(y.abs());
  // A power of two, so that scaling loses nothing.
  const scale = size.gt(limit).select(1 / (limit * limit), size.lt(1 / limit).select(limit * limit, 1));
  const length = x.mul(scale).square().add(y.mul(scale).square()).sqrt().div(scale);
  return x.isInfinite().or(y.isInfinite()).select(Infinity, length);
}

/** `leg / length`, the derivative of `hypot`. At the origin it is 1/2, as in JAX. */
function hypotPartial(leg: FormulaTerm, length: FormulaTerm): FormulaTerm {
  const atOrigin = length.eq(0);
  return atOrigin.select(0.5, leg.div(atOrigin.select(1, length)));
}

/** `πx` minus the nearest multiple of π. The integer is subtracted from `x` before multiplying, which is exact. */
export const withinHalfTurn = (x: FormulaTerm): FormulaTerm => x.sub(x.op("round")).mul(Math.PI);

/** The sine or cosine of `πx`. */
function sinOrCosPi(kind: "sin" | "cos", x: FormulaTerm): FormulaTerm {
  const value = withinHalfTurn(x).op(kind);
  const half = x.op("round").mul(0.5);
  return half.eq(half.op("floor")).select(value, value.neg());
}

const factorial = (n: number): number => (n < 2 ? 1 : n * factorial(n - 1));

function sincSlope(sinc: FormulaTerm, x: FormulaTerm): FormulaTerm {
  const near = x.abs().lt(0.5);
  const z = near.select(x, 0).mul(Math.PI);
  const far = near.select(1, x);
  const series = z.square().series(x.byPrecision(7, 12), (n) => ((-1) ** (n + 1) * (2 * n + 2)) / factorial(2 * n + 3));
  return near.select(series.mul(z).mul(Math.PI), sinOrCosPi("cos", far).sub(sinc).div(far));
}

export const CIRCULAR = {
  arctan: {
    value: (x) => firstQuadrant(x.abs(), 1).signedLike(x),
    partials: [(_, x) => x.square().add(1).reciprocal()],
  },
  arctan2: {
    value: (y, x) => upperHalf(y.abs(), x).signedLike(y),
    partials: [(_, y, x) => overSumOfSquares(x, x, y), (_, y, x) => overSumOfSquares(y, x, y).neg()],
  },
  arcsin: {
    value: (x) => firstQuadrant(x.abs(), otherLeg(x)).signedLike(x),
    partials: [(_, x) => otherLeg(x).reciprocal()],
  },
  arccos: { value: (x) => upperHalf(otherLeg(x), x), partials: [(_, x) => otherLeg(x).rdiv(-1)] },
  hypot: {
    value: hypot,
    partials: [(length, x) => hypotPartial(x, length), (length, _, y) => hypotPartial(y, length)],
  },
  sinc: {
    value: (x) =>
      x
        .abs()
        .lt(1e-9)
        .select(1, sinOrCosPi("sin", x).div(x.mul(Math.PI))),
    partials: [sincSlope],
  },
} satisfies Record<string, Formula>;
