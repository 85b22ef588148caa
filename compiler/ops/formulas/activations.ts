import { type Formula, type FormulaTerm, safeToSquare } from "./term.ts";

// The constants under which SELU keeps a mean of 0 and a variance of 1.
const SELU_ALPHA = 1.6732632423543772;
const SELU_SCALE = 1.0507009873554805;

function selu(x: FormulaTerm): FormulaTerm {
  const positive = x.gt(0);
  return positive.select(
    x.mul(SELU_SCALE),
    positive
      .select(0, x)
      .op("expm1")
      .mul(SELU_SCALE * SELU_ALPHA),
  );
}

/** `sqrt(x² + b)`. */
function squareplusRoot(x: FormulaTerm, b: FormulaTerm): FormulaTerm {
  const huge = x.abs().gt(safeToSquare(x));
  return huge.select(x.abs(), huge.select(1, x).square().add(b).sqrt());
}

function squareplus(x: FormulaTerm, b: FormulaTerm): FormulaTerm {
  const mean = x.abs().mul(0.5).add(squareplusRoot(x, b).mul(0.5));
  // For negative x, adding x to the root would cancel. Use that the values at x and -x multiply to b / 4.
  return x.lt(0).select(b.mul(0.25).div(mean), mean);
}

export const ACTIVATIONS = {
  clamp: {
    value: (low, x, high) => x.op("max", low).op("min", high),
    partials: [
      (_, low, x, high) => low.gt(x).and(low.lt(high)),
      (_, low, x, high) => x.gt(low).and(x.lt(high)),
      (_, _low, x, high) => high.lt(x),
    ],
  },
  relu6: { value: (x) => x.op("max", 0).op("min", 6), partials: [(_, x) => x.gt(0).and(x.lt(6))] },
  hard_tanh: { value: (x) => x.gt(1).select(1, x.lt(-1).select(-1, x)) },
  hard_sigmoid: { value: (x) => x.add(3).call("relu6").div(6) },
  hard_silu: { value: (x) => x.mul(x.call("hard_sigmoid")) },
  selu: { value: selu },
  celu: { value: (x, alpha) => x.op("max", 0).add(x.op("min", 0).div(alpha).op("expm1").mul(alpha)) },
  soft_sign: { value: (x) => x.div(x.abs().add(1)), partials: [(_, x) => x.abs().add(1).reciprocal().square()] },
  log_sigmoid: {
    value: (x) => x.abs().neg().exp().log1p().sub(x.op("min", 0)).neg(),
    partials: [(_, x) => x.neg().op("logistic")],
  },
  mish: { value: (x) => x.mul(x.neg().call("log_sigmoid").neg().op("tanh")) },
  squareplus: {
    value: squareplus,
    partials: [(y, x, b) => y.div(squareplusRoot(x, b)), (_, x, b) => squareplusRoot(x, b).rdiv(0.25)],
  },
  sparse_plus: { value: (x) => x.op("le", -1).select(0, x.op("ge", 1).select(x, x.add(1).square().mul(0.25))) },
  sparse_sigmoid: { value: (x) => x.add(1).op("max", 0).op("min", 2).mul(0.5) },
} satisfies Record<string, Formula>;
