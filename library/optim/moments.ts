import { checkFlag, checkOptions } from "../core/arguments.ts";
import type { Tensor } from "../core/tensor.ts";
import { power, subtract } from "../np/elementwise/arithmetic.ts";
import { op } from "../primitives/pointwise.ts";
import { checkScalar, checkScalars, difference, type Scalar } from "./scalars.ts";
import { absSquared, type GradientTransformation, increment, leafwise } from "./transformation.ts";

/** Returns the next value of an exponential moving average. */
const blend = (average: Tensor, sample: Tensor, decay: Scalar): Tensor =>
  sample.mul(difference(1, decay)).add(average.mul(decay));

/** Returns the bias correction for a moving average that started at zero and has had `count` samples. */
function biasCorrector(decay: Scalar, count: Tensor): (average: Tensor) => Tensor {
  const weights: { float32?: Tensor; float64?: Tensor } = {};
  return (average) => {
    const dtype = average.dtype === "float64" ? "float64" : "float32";
    weights[dtype] ??= subtract(1, power(decay, count.astype(dtype)));
    return average.div(weights[dtype]);
  };
}

/** Momentum: a decaying sum of the updates. Its state is `{ trace }`. */
export function trace(decay: Scalar, options?: { readonly nesterov?: boolean }): GradientTransformation {
  const caller = "optim.trace";
  const { nesterov = false } = checkOptions(caller, options, ["nesterov"]);
  checkScalar(caller, "decay", decay);
  checkFlag(caller, "nesterov", nesterov);
  return leafwise(caller, { slots: { trace: 0 } }, () => (update, before) => {
    const sum = update.add(before.trace.mul(decay));
    return [nesterov ? update.add(sum.mul(decay)) : sum, { trace: sum }];
  });
}

export interface AdamOptions {
  /** The decay of the mean of the gradients; 0.9 by default. */
  readonly b1?: Scalar;
  /** The decay of the mean of their squares; 0.999 by default. */
  readonly b2?: Scalar;
  /** Added to the denominator; 1e-8 by default. */
  readonly eps?: Scalar;
  /** Added under the square root, which lets a derivative pass through the optimizer; 0 by default. */
  readonly epsRoot?: Scalar;
  readonly nesterov?: boolean;
}

export const ADAM_OPTIONS = ["b1", "b2", "eps", "epsRoot", "nesterov"] as const;

/** Divides the mean of the updates by the root of the mean of their squares. Its state is `{ count, mu, nu }`. */
export function scaleByAdam(options?: AdamOptions): GradientTransformation {
  const caller = "optim.scaleByAdam";
  const {
    b1 = 0.9,
    b2 = 0.999,
    eps = 1e-8,
    epsRoot = 0,
    nesterov = false,
  } = checkOptions(caller, options, ADAM_OPTIONS);
  checkScalars(caller, { b1, b2, eps, epsRoot });
  checkFlag(caller, "nesterov", nesterov);
  return leafwise(caller, { slots: { mu: 0, nu: 0 }, counts: true }, (earlier) => {
    const count = increment(earlier);
    const meanOf = biasCorrector(b1, count);
    const meanSquareOf = biasCorrector(b2, count);
    const nextMeanOf = nesterov && biasCorrector(b1, increment(count));
    return (update, before) => {
      const mu = blend(before.mu, update, b1);
      const nu = blend(before.nu, absSquared(update), b2);
      const mean = nextMeanOf ? blend(nextMeanOf(mu), meanOf(update), b1) : meanOf(mu);
      const meanSquare = meanSquareOf(nu);
      return [mean.div((epsRoot === 0 ? meanSquare : meanSquare.add(epsRoot)).sqrt().add(eps)), { mu, nu }];
    };
  });
}

export interface RmsOptions {
  /** The decay of the moving averages; 0.9 by default. */
  readonly decay?: Scalar;
  /** Keeps the denominator from zero; 1e-8 by default. */
  readonly eps?: Scalar;
  /** The initial mean of the squares; 0 by default. */
  readonly initialScale?: Scalar;
  /** Whether `eps` goes under the square root, as it does by default. */
  readonly epsInSqrt?: boolean;
  /** Whether to correct the averages for having started at zero. The state then has a `count`. */
  readonly biasCorrection?: boolean;
}

export const RMS_OPTIONS = ["decay", "eps", "initialScale", "epsInSqrt", "biasCorrection"] as const;

function readRms(caller: string, options: RmsOptions | undefined) {
  const {
    decay = 0.9,
    eps = 1e-8,
    initialScale = 0,
    epsInSqrt = true,
    biasCorrection = false,
  } = checkOptions(caller, options, RMS_OPTIONS);
  checkScalars(caller, { decay, eps, initialScale });
  checkFlag(caller, "epsInSqrt", epsInSqrt);
  return {
    decay,
    initialScale,
    counts: checkFlag(caller, "biasCorrection", biasCorrection),
    correctionAt: (count: Tensor) =>
      biasCorrection ? biasCorrector(decay, increment(count)) : (average: Tensor) => average,
    divideByRoot: (x: Tensor, square: Tensor): Tensor =>
      epsInSqrt ? x.mul(op("rsqrt", square.add(eps))) : x.div(square.sqrt().add(eps)),
  };
}

/** Divides the updates by the root of the mean of their squares. Its state is `{ nu }`. */
export function scaleByRms(options?: RmsOptions): GradientTransformation {
  const { decay, initialScale, counts, correctionAt, divideByRoot } = readRms("optim.scaleByRms", options);
  return leafwise("optim.scaleByRms", { slots: { nu: initialScale }, counts }, (count) => {
    const corrected = correctionAt(count);
    return (update, before) => {
      const nu = blend(before.nu, absSquared(update), decay);
      return [divideByRoot(update, corrected(nu)), { nu }];
    };
  });
}

/** Divides the updates by their moving standard deviation. Its state is `{ mu, nu }`. */
export function scaleByStddev(options?: RmsOptions): GradientTransformation {
  const { decay, initialScale, counts, correctionAt, divideByRoot } = readRms("optim.scaleByStddev", options);
  return leafwise("optim.scaleByStddev", { slots: { mu: 0, nu: initialScale }, counts }, (count) => {
    const corrected = correctionAt(count);
    return (update, before) => {
      const mu = blend(before.mu, update, decay);
      const nu = blend(before.nu, absSquared(update), decay);
      // Under a steady gradient the two terms cancel, and rounding can leave less than zero.
      const variance = corrected(nu).sub(absSquared(corrected(mu)));
      return [divideByRoot(update, op("select", variance.less(0), 0, variance)), { mu, nu }];
    };
  });
}
