import { workingDType } from "../../../compiler/ir/dtype.ts";
import { checkOptions } from "../../core/arguments.ts";
import { checkNotNegative } from "../../core/ranges.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { logaddexp } from "../../np/index.ts";
import { op, toScalar } from "../../primitives/pointwise.ts";
import { type Axis, reduce, reducedAxes } from "../../primitives/reduce.ts";
import { broadcastPair, defineLoss, type LossOperands, masked, maskFor, pairOf } from "./operands.ts";

// Regression losses. Each returns a loss for every element or example, without taking the mean. Without targets, the
// predictions are the errors.

const scaledSquare = defineLoss(({ predictions, targets }: LossOperands, factor: number) =>
  predictions.sub(targets).square().mul(factor),
);

/** Returns `(predictions - targets)²`. */
export const squaredError = (predictions: TensorLike, targets?: TensorLike | null): Tensor =>
  scaledSquare(pairOf("optim.squaredError", predictions, targets ?? 0), 1);

/** Returns half of `squaredError`. */
export const l2Loss = (predictions: TensorLike, targets?: TensorLike | null): Tensor =>
  scaledSquare(pairOf("optim.l2Loss", predictions, targets ?? 0), 0.5);

const huber = defineLoss<{ delta: Tensor }>(({ predictions, targets, delta }) => {
  const size = predictions.sub(targets).abs();
  const quadratic = op("min", size, delta);
  return quadratic.square().mul(0.5).add(size.sub(quadratic).mul(delta));
});

/** Returns `l2Loss` for errors up to `delta`, which is 1 by default, and linear beyond. */
export function huberLoss(
  predictions: TensorLike,
  targets?: TensorLike | null,
  options?: { readonly delta?: TensorLike },
): Tensor {
  const caller = "optim.huberLoss";
  const { delta = 1 } = checkOptions(caller, options, ["delta"]);
  checkNotNegative(caller, "delta", delta);
  const pair = pairOf(caller, predictions, targets ?? 0);
  return huber({ ...pair, delta: toScalar(caller, "delta", delta, workingDType(pair.targets.dtype)) }, null);
}

const logCoshOfError = defineLoss(({ predictions, targets }: LossOperands) => {
  const error = predictions.sub(targets);
  return logaddexp(error, error.neg()).sub(Math.LN2);
});

/** Returns `log(cosh(predictions - targets))`, without overflow. */
export const logCosh = (predictions: TensorLike, targets?: TensorLike | null): Tensor =>
  logCoshOfError(pairOf("optim.logCosh", predictions, targets ?? 0), null);

export interface CosineOptions {
  /** The minimum of each squared norm. The default is 0. */
  readonly epsilon?: TensorLike;
  /** The default is the last axis. */
  readonly axis?: Axis;
  /** A bool tensor that selects the elements to include. */
  readonly where?: TensorLike | null;
}

const cosineOfAngle = defineLoss<{ epsilon: Tensor; mask?: Tensor }, number[]>(
  ({ predictions, targets, epsilon, mask }, axes) => {
    const [a, b] = [predictions, targets].map((x) => masked(x, mask));
    const norm = (x: Tensor): Tensor => op("max", reduce("sum", x.square(), axes), epsilon).sqrt();
    return reduce("sum", a.mul(b), axes).div(norm(a)).div(norm(b));
  },
);

function cosine(caller: string, predictions: TensorLike, targets: TensorLike, options?: CosineOptions): Tensor {
  const { epsilon = 0, axis = -1, where } = checkOptions(caller, options, ["epsilon", "axis", "where"]);
  checkNotNegative(caller, "epsilon", epsilon);
  const pair = broadcastPair(caller, predictions, targets);
  const floor = toScalar(caller, "epsilon", epsilon, workingDType(pair.targets.dtype));
  return cosineOfAngle(
    { ...pair, epsilon: floor, mask: maskFor(caller, where, pair.targets) },
    reducedAxes(caller, axis, pair.targets),
  );
}

/** Returns the cosine of the angle between vectors. */
export const cosineSimilarity = (predictions: TensorLike, targets: TensorLike, options?: CosineOptions): Tensor =>
  cosine("optim.cosineSimilarity", predictions, targets, options);

/** Returns `1 - cosineSimilarity`. */
export const cosineDistance = (predictions: TensorLike, targets: TensorLike, options?: CosineOptions): Tensor =>
  op("sub", 1, cosine("optim.cosineDistance", predictions, targets, options));
