import { type Dim, floorDivDims } from "../../compiler/ir/dim.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, pick, range, type Shape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkAxes, checkFlag, checkOptions, checkPositives, describe } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import { checkFraction, checkNotNegative } from "../core/ranges.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op, toFloat, toScalar } from "../primitives/pointwise.ts";
import { type Axis, inWorkingDType, meanKeepdims, reducedAxes, toWorkingDType } from "../primitives/reduce.ts";
import { broadcast, checkBroadcastable, checkedBroadcast, mayDivide, reshape } from "../primitives/views.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";

// Flax's normalization layers, as functions of their parameters.

interface AffineOptions {
  /** Multiplies each feature of the normalized values. */
  readonly scale?: TensorLike;
  /** Added to each feature after scaling. */
  readonly bias?: TensorLike;
}

type Operands = { x: Tensor; epsilon: Tensor; scale?: Tensor; bias?: Tensor };

/**
 * Checks the operands that all the norms share. `align` checks the shape of a scale or a bias, and lines it up with
 * `x`.
 */
function operandsOf(
  caller: string,
  x: Tensor,
  { epsilon, scale, bias }: AffineOptions & { readonly epsilon: TensorLike },
  align = (what: string, value: Tensor) => checkBroadcastable(caller, what, value, x.type.shape),
): Operands {
  const dtype = workingDType(x.dtype);
  const read = (what: string, value?: TensorLike) =>
    value === undefined ? undefined : align(what, toTensor(caller, value, dtype));
  checkNotNegative(caller, "epsilon", epsilon);
  return {
    x,
    epsilon: toScalar(caller, "epsilon", epsilon, dtype),
    scale: read("a scale", scale),
    bias: read("a bias", bias),
  };
}

/** Returns `centred / sqrt(variance + epsilon) * scale + bias`. */
function rescale(centred: Tensor, variance: Tensor, { epsilon, scale, bias }: Operands): Tensor {
  const standard = centred.mul(op("rsqrt", variance.add(epsilon)));
  const scaled = scale ? standard.mul(scale) : standard;
  return bias ? scaled.add(bias) : scaled;
}

export interface RmsNormOptions extends Pick<AffineOptions, "scale"> {
  /** The default is the last axis. */
  readonly axis?: Axis;
  /** Added to the mean square. The default is 1e-6. */
  readonly epsilon?: TensorLike;
}

const applyRmsNorm = jitWhenLarge((operands: Operands, axes: number[]) =>
  inWorkingDType(operands.x, (x) => rescale(x, meanKeepdims(x.square(), axes), operands)),
);

/** Returns `x` divided by its root mean square along an axis, times `scale`. */
export function rmsNorm(x: TensorLike, options?: RmsNormOptions): Tensor {
  const caller = "nn.rmsNorm";
  const { axis = -1, epsilon = 1e-6, scale } = checkOptions(caller, options, ["axis", "epsilon", "scale"]);
  const a = toFloat(caller, x);
  return applyRmsNorm(a.size, operandsOf(caller, a, { epsilon, scale }), reducedAxes(caller, axis, a));
}

export interface GroupNormOptions extends AffineOptions {
  /** The number of groups that the channels are split into. The default is 32. */
  readonly numGroups?: number;
  /** The number of channels in a group, as an alternative to `numGroups`. With 1 this is instance normalization. */
  readonly groupSize?: number;
  /** Added to the variance. The default is 1e-6. */
  readonly epsilon?: TensorLike;
}

const applyGroupNorm = jitWhenLarge((operands: Operands, grouping: Dim[]) =>
  inWorkingDType(operands.x, (x) => {
    const { shape } = x.type;
    // Average over space first, which reads whole rows of channels. Only a few values are then left to group.
    const groupMean = (values: Tensor): Tensor => {
      const channels = meanKeepdims(values, range(1, shape.length - 1));
      const grouped = [shape[0], ...grouping];
      return reshape(broadcast(meanKeepdims(reshape(channels, grouped), [2]), grouped), channels.type.shape);
    };
    const centred = x.sub(groupMean(x));
    return rescale(centred, groupMean(centred.square()), operands);
  }),
);

/** Standardizes each example of `[batch, ...space, channels]` over space and over each group of adjacent channels. */
export function groupNorm(x: TensorLike, options?: GroupNormOptions): Tensor {
  const caller = "nn.groupNorm";
  const {
    numGroups,
    groupSize,
    epsilon = 1e-6,
    ...affine
  } = checkOptions(caller, options, ["numGroups", "groupSize", "epsilon", "scale", "bias"]);
  if (numGroups !== undefined && groupSize !== undefined)
    fail("invalid-option", `${caller} takes numGroups or groupSize, but not both.`);
  const a = toFloat(caller, x);
  if (a.ndim < 2) shapeMismatch(caller, "[batch, ...space, channels]", [a.shape]);
  const what = groupSize === undefined ? "numGroups" : "groupSize";
  const [divisor] = checkPositives(caller, what, [groupSize ?? numGroups ?? 32]);
  const channels = a.type.shape[a.ndim - 1];
  if (!mayDivide(channels, divisor)) shapeMismatch(caller, `channels that its ${what}, ${divisor}, divides`, [a.shape]);
  const quotient = floorDivDims(channels, divisor);
  const grouping = groupSize === undefined ? [divisor, quotient] : [quotient, divisor];
  return applyGroupNorm(a.size, operandsOf(caller, a, { epsilon, ...affine }), grouping);
}

/** The running mean and variance of each feature. */
export type BatchStats = { mean: Tensor; var: Tensor };

export interface BatchNormOptions extends AffineOptions {
  /** Normalizes with the running statistics, as for evaluation, instead of those of the batch. */
  readonly useRunningAverage?: boolean;
  /** The axes of the features. The default is the last. */
  readonly axis?: number | readonly number[];
  /** The fraction of the running statistics that each step keeps. The default is 0.99. */
  readonly momentum?: TensorLike;
  /** Added to the variance. The default is 1e-5. */
  readonly epsilon?: TensorLike;
}

const trainBatchNorm = jitWhenLarge((operands: Operands & BatchStats & { momentum: Tensor }, axes: number[]) => {
  const x = toWorkingDType(operands.x);
  const mean = meanKeepdims(x, axes);
  const centred = x.sub(mean);
  const variance = meanKeepdims(centred.square(), axes);
  const { momentum } = operands;
  const blend = (old: Tensor, latest: Tensor): Tensor => old.mul(momentum).add(latest.mul(op("sub", 1, momentum)));
  return [
    cast(rescale(centred, variance, operands), operands.x.dtype),
    blend(operands.mean, mean),
    blend(operands.var, variance),
  ];
});

const evaluateBatchNorm = jitWhenLarge((operands: Operands & BatchStats, _: null) =>
  inWorkingDType(operands.x, (x) => rescale(x.sub(operands.mean), operands.var, operands)),
);

/**
 * Standardizes each feature over all the other axes. Returns the result, and `stats` updated with the statistics of
 * this batch. Pass `null` for the initial statistics: means of 0 and variances of 1.
 */
export function batchNorm(
  x: TensorLike,
  stats: { readonly mean: TensorLike; readonly var: TensorLike } | null,
  options?: BatchNormOptions,
): [y: Tensor, stats: BatchStats] {
  const caller = "nn.batchNorm";
  const settings = checkOptions(caller, options, ["useRunningAverage", "axis", "momentum", "epsilon", "scale", "bias"]);
  const { useRunningAverage = false, axis = -1, momentum = 0.99, epsilon = 1e-5, ...affine } = settings;
  if (stats !== null && (stats?.mean === undefined || stats.var === undefined)) {
    fail(
      "invalid-argument",
      `${caller} needs its running statistics as { mean, var }, or null to start them, but got ${describe(stats)}.`,
    );
  }
  checkFraction(caller, "momentum", momentum);
  const a = toFloat(caller, x);
  const dtype = workingDType(a.dtype);
  const features = checkAxes(caller, axis, a.ndim).sort((i, j) => i - j);
  const featureShape = pick(a.type.shape, features);
  const alignedShape: Shape = a.type.shape.map((size, i) => (features.includes(i) ? size : 1));
  const align = (what: string, value: Tensor): Tensor =>
    reshape(checkedBroadcast(caller, what, value, featureShape), alignedShape);
  const operands = {
    ...operandsOf(caller, a, { epsilon, ...affine }, align),
    mean: align("a running mean", toTensor(caller, stats?.mean ?? 0, dtype)),
    var: align("a running variance", toTensor(caller, stats?.var ?? 1, dtype)),
  };
  const others = axesOf(alignedShape).filter((i) => !features.includes(i));
  const [y, mean, variance] = checkFlag(caller, "useRunningAverage", useRunningAverage)
    ? [evaluateBatchNorm(a.size, operands, null), operands.mean, operands.var]
    : trainBatchNorm(a.size, { ...operands, momentum: toScalar(caller, "momentum", momentum, dtype) }, others);
  return [y, { mean: reshape(mean, featureShape), var: reshape(variance, featureShape) }];
}
