import { productOf } from "../../../compiler/ir/dim.ts";
import { workingDType } from "../../../compiler/ir/dtype.ts";
import { pick } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxis, checkOptions } from "../../core/arguments.ts";
import { toIndex, toTensor } from "../../core/operands.ts";
import { checkFraction, checkNotNegative } from "../../core/ranges.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { logSigmoid, sigmoid } from "../../nn/activations.ts";
import { logSoftmax } from "../../nn/softmax.ts";
import { takeAlongAxis } from "../../np/index.ts";
import { op, toBool, toFloat, toScalar } from "../../primitives/pointwise.ts";
import { type Axis, reduce, reducedAxes } from "../../primitives/reduce.ts";
import { mayMatch, reshape } from "../../primitives/views.ts";
import { broadcastPair, defineLoss, type LossOperands, masked, maskFor, pairOf } from "./operands.ts";

// Classification losses. Each returns a loss for every element or example, without taking the mean.

export interface ClassOptions<Axes = Axis> {
  /** The axis of the classes. The default is the last. */
  readonly axis?: Axes;
  /** A bool tensor that selects the logits to include. Without the class axis, it selects examples. */
  readonly where?: TensorLike | null;
}

function classMask(caller: string, where: ClassOptions["where"], logits: Tensor, axes: number[]): Tensor | undefined {
  if (where === undefined || where === null) return undefined;
  const mask = toBool(caller, where);
  const shape = [...mask.type.shape];
  if (mask.ndim === logits.ndim - axes.length)
    for (const axis of axes.toSorted((a, b) => a - b)) shape.splice(axis, 0, 1);
  return maskFor(caller, reshape(mask, shape), logits);
}

/** Returns `weights * logs`. A class of weight 0 adds nothing, even if its log probability is -∞. */
const weightedLogs = (weights: Tensor, logs: Tensor): Tensor =>
  op("select", op("and", weights.equal(0), logs.equal(-Infinity)), 0, logs).mul(weights);

const crossEntropy = defineLoss<{ mask?: Tensor }, number[]>(({ predictions, targets, mask }, axes) => {
  const logs = masked(logSoftmax(predictions, { axis: axes, where: mask }), mask);
  return reduce("sum", weightedLogs(targets, logs), axes).neg();
});

/** Returns the cross-entropy of `softmax(logits)` against `labels`, which are a probability for each class. */
export function softmaxCrossEntropy(logits: TensorLike, labels: TensorLike, options?: ClassOptions): Tensor {
  const caller = "optim.softmaxCrossEntropy";
  const { axis = -1, where } = checkOptions(caller, options, ["axis", "where"]);
  const scores = toFloat(caller, logits);
  const probabilities = toTensor(caller, labels, scores.dtype);
  const axes = reducedAxes(caller, axis, scores);
  const classesOf = (x: Tensor) => axes.map((own) => x.type.shape.at(own - scores.ndim) ?? -1);
  if (probabilities.ndim > scores.ndim || !mayMatch(classesOf(probabilities), classesOf(scores))) {
    const expected = "a label for each class (softmaxCrossEntropyWithIntegerLabels takes the numbers of classes)";
    shapeMismatch(caller, expected, [scores.shape, probabilities.shape]);
  }
  const pair = broadcastPair(caller, scores, probabilities);
  return crossEntropy({ ...pair, mask: classMask(caller, where, pair.predictions, axes) }, axes);
}

const crossEntropyAt = defineLoss<{ mask?: Tensor }, number>(({ predictions, targets, mask }, axis) => {
  const logs = logSoftmax(predictions, { axis, where: mask });
  const chosen = takeAlongAxis(logs, reshape(targets, targets.type.shape.toSpliced(axis, 0, 1)), { axis });
  return masked(reshape(chosen, targets.type.shape).neg(), mask && reduce("max", mask, [axis]));
});

/**
 * Returns the cross-entropy of `softmax(logits)` against the index of the correct class. As in optax, a negative label
 * counts from the end, and one out of range gives NaN. Use `where` to exclude padding.
 */
export function softmaxCrossEntropyWithIntegerLabels(
  logits: TensorLike,
  labels: TensorLike,
  options?: ClassOptions<number>,
): Tensor {
  const caller = "optim.softmaxCrossEntropyWithIntegerLabels";
  const { axis = -1, where } = checkOptions(caller, options, ["axis", "where"]);
  const predictions = toFloat(caller, logits);
  const targets = toIndex(caller, labels);
  const own = checkAxis(caller, axis, predictions.ndim);
  const { shape } = predictions.type;
  if (!mayMatch(shape.toSpliced(own, 1), targets.type.shape)) {
    shapeMismatch(caller, "labels in the shape of the logits without their axis of classes", [shape, targets.shape]);
  }
  return crossEntropyAt({ predictions, targets, mask: classMask(caller, where, predictions, [own]) }, own);
}

function binaryCrossEntropy({ predictions, targets }: LossOperands): Tensor {
  const yes = weightedLogs(targets, logSigmoid(predictions));
  const no = weightedLogs(op("sub", 1, targets), logSigmoid(predictions.neg()));
  return yes.add(no).neg();
}

const binary = defineLoss(binaryCrossEntropy);

/** Returns the cross-entropy of each `sigmoid(logits)` against its label, which is from 0 to 1. */
export const sigmoidBinaryCrossEntropy = (logits: TensorLike, labels: TensorLike): Tensor =>
  binary(pairOf("optim.sigmoidBinaryCrossEntropy", logits, labels), null);

export interface FocalLossOptions {
  /** The weight of positive examples. Negative ones get `1 - alpha`. By default both get 1. */
  readonly alpha?: TensorLike | null;
  /** The default is 2. With 0 the loss is the cross-entropy. */
  readonly gamma?: TensorLike;
}

const focal = defineLoss<{ alpha?: Tensor; gamma: Tensor }>(({ predictions, targets, alpha, gamma }) => {
  const negatives = op("sub", 1, targets);
  const chanceOfError = targets.mul(sigmoid(predictions.neg())).add(negatives.mul(sigmoid(predictions)));
  // Keep the probability above 0, where a power below 1 would have an infinite derivative.
  const focused = binaryCrossEntropy({ predictions, targets }).mul(
    op("max", chanceOfError, 1e-30).log().mul(gamma).exp(),
  );
  return alpha ? focused.mul(targets.mul(alpha).add(negatives.mul(op("sub", 1, alpha)))) : focused;
});

/**
 * Returns `sigmoidBinaryCrossEntropy` times the probability of a wrong answer to the power `gamma`, so that easy
 * examples count less.
 */
export function sigmoidFocalLoss(logits: TensorLike, labels: TensorLike, options?: FocalLossOptions): Tensor {
  const caller = "optim.sigmoidFocalLoss";
  const { alpha = null, gamma = 2 } = checkOptions(caller, options, ["alpha", "gamma"]);
  checkFraction(caller, "alpha", alpha);
  checkNotNegative(caller, "gamma", gamma);
  const pair = pairOf(caller, logits, labels);
  const scalar = (what: string, value: TensorLike) => toScalar(caller, what, value, workingDType(pair.targets.dtype));
  return focal(
    { ...pair, alpha: alpha === null ? undefined : scalar("alpha", alpha), gamma: scalar("gamma", gamma) },
    null,
  );
}

const hinge = defineLoss(({ predictions, targets }: LossOperands) =>
  op("max", op("sub", 1, predictions.mul(targets)), 0),
);

/** Returns `max(0, 1 - predictorOutputs * targets)`, for targets of -1 and 1. */
export const hingeLoss = (predictorOutputs: TensorLike, targets: TensorLike): Tensor =>
  hinge(pairOf("optim.hingeLoss", predictorOutputs, targets), null);

const divergence = defineLoss<{ mask?: Tensor }, number[]>(({ predictions, targets, mask }, axes) => {
  const logTargets = op("select", targets.equal(0), 1, targets).log();
  return reduce("sum", masked(weightedLogs(targets, predictions.sub(logTargets)), mask), axes).neg();
});

/**
 * Returns the Kullback-Leibler divergence of the probabilities `exp(logPredictions)` from the probabilities `targets`.
 */
export function klDivergence(logPredictions: TensorLike, targets: TensorLike, options?: ClassOptions): Tensor {
  const caller = "optim.klDivergence";
  const { axis = -1, where } = checkOptions(caller, options, ["axis", "where"]);
  const pair = broadcastPair(caller, logPredictions, targets);
  const axes = reducedAxes(caller, axis, pair.targets);
  return divergence({ ...pair, mask: classMask(caller, where, pair.targets, axes) }, axes);
}

/** Smooths one-hot `labels`, by spreading the fraction `alpha` of each evenly over the classes. */
export function smoothLabels(labels: TensorLike, alpha: TensorLike, options?: { readonly axis?: Axis }): Tensor {
  const caller = "optim.smoothLabels";
  const { axis = -1 } = checkOptions(caller, options, ["axis"]);
  checkFraction(caller, "alpha", alpha);
  const probabilities = toFloat(caller, labels);
  const spread = toScalar(caller, "alpha", alpha, probabilities.dtype);
  const classes = productOf(pick(probabilities.type.shape, reducedAxes(caller, axis, probabilities)));
  return probabilities.mul(op("sub", 1, spread)).add(op("div", spread, classes));
}
