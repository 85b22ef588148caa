import { toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { whileLoop } from "../lax/control/loops.ts";
import { op } from "../primitives/pointwise.ts";
import { digamma } from "../special.ts";
import { FLOAT_FORMATS, type FloatDType } from "./sampling.ts";

// The derivative of a gamma sample x by its shape a, at a fixed quantile P(a, x): dx/da = -(∂P/∂a) / (∂P/∂x). This is
// the implicit reparameterization of Figurnov, Mohamed and Mnih. Every function here returns d log(x) / da.

const toleranceOf = ({ dtype }: Tensor): number => 4 * 2 ** -FLOAT_FORMATS[dtype as FloatDType].bits;

/** Sums the power series of P, in which each term is the one before times `x / (a + n)`. */
function bySeries(a: Tensor, x: Tensor, logX: Tensor): Tensor {
  const zero = a.mul(0);
  const one = zero.add(1);
  const { sum, sumSlope } = whileLoop(
    ({ term, sum }) => term.greater(sum.mul(toleranceOf(a) / 16)).any(),
    (state) => {
      const divisor = state.divisor.add(1);
      const term = state.term.mul(x).div(divisor);
      const logSlope = state.logSlope.sub(op("div", 1, divisor));
      return { divisor, term, logSlope, sum: state.sum.add(term), sumSlope: state.sumSlope.add(term.mul(logSlope)) };
    },
    { divisor: a, term: one, logSlope: zero, sum: one, sumSlope: zero },
  );
  return sum
    .mul(digamma(a.add(1)).sub(logX))
    .sub(sumSlope)
    .div(a);
}

// Rounding may prevent convergence, so the terms are capped. The slowest fractions need a few thousand.
const MAX_TERMS = 10_000;

/**
 * 1 - P is a multiple of `1 / f`, for the continued fraction `f = b₀ + a₁ / (b₁ + …)` with `aₙ = n (a - n)` and
 * `bₙ = x - a + 2n + 1`. Lentz's method multiplies f by `c / d` at each term. The slopes are those of the logarithms.
 */
function byFraction(a: Tensor, x: Tensor, logX: Tensor): Tensor {
  const first = x.sub(a).add(1);
  const firstSlope = op("div", -1, first);
  const zero = a.mul(0);
  const { f, fSlope } = whileLoop(
    ({ n, isOpen }) => op("and", isOpen.any(), n.less(MAX_TERMS)),
    (state) => {
      const { n, isOpen } = state;
      const numerator = a.sub(n).mul(n);
      const advance = (last: Tensor, lastSlope: Tensor): Tensor[] => {
        const next = first.add(n.mul(2)).add(numerator.div(last));
        return [next, n.sub(numerator.mul(lastSlope)).div(last).sub(1).div(next)];
      };
      const [c, cSlope] = advance(state.c, state.cSlope);
      const [d, dSlope] = advance(state.d, state.dSlope);
      const factor = op("select", isOpen, c.div(d), 1);
      const change = op("select", isOpen, cSlope.sub(dSlope), 0);
      const moves = factor.sub(1).abs().add(change.mul(first).abs()).greater(toleranceOf(a));
      return {
        n: n.add(1),
        isOpen: moves,
        c,
        cSlope,
        d,
        dSlope,
        f: state.f.mul(factor),
        fSlope: state.fSlope.add(change),
      };
    },
    {
      n: toTensor("random.gamma", 1, a.dtype),
      isOpen: first.greater(0),
      c: first,
      cSlope: firstSlope,
      d: zero.add(Infinity),
      dSlope: zero,
      f: first,
      fSlope: firstSlope,
    },
  );
  return logX.sub(digamma(a)).sub(fSlope).div(f);
}

/**
 * An asymptotic expansion for large `a`, where the other two methods are slow and cancel:
 * `dx/da = r log(r) / (r - 1) + 1 / 6a`, for `r = x / a`.
 */
function byExpansion(a: Tensor, x: Tensor): Tensor {
  const excess = x.sub(a).div(a);
  const divisor = op("select", excess.equal(0), 1, excess);
  const ratio = op("select", excess.equal(0), 1, op("log1p", divisor).div(divisor));
  return ratio.add(op("div", 1 / 6, x)).div(a);
}

/**
 * Returns `d log(x) / da` for the samples `exp(logX)` of the shapes `a`. It is right even where the samples underflow.
 */
export function logGammaDerivative(a: Tensor, logX: Tensor): Tensor {
  const x = logX.exp();
  const isLarge = a.greater(a.dtype === "float64" ? 1e6 : 1e3);
  const isUpper = x.greater(op("max", a, 1));
  // Elements that another method handles get dummy operands, for which this method's loop ends at once.
  const only = (isOwn: Tensor, idleX: number): [Tensor, Tensor, Tensor] => {
    const serves = op("and", isOwn, op("not", isLarge));
    return [op("select", serves, a, 1), op("select", serves, x, idleX), op("select", serves, logX, 0)];
  };
  const moderate = op("select", isUpper, byFraction(...only(isUpper, 1e6)), bySeries(...only(op("not", isUpper), 0)));
  return op("select", isLarge, byExpansion(op("max", a, 1), op("max", x, 1)), moderate);
}
