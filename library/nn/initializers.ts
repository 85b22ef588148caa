import { productOf } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { pick, type Shape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import {
  checkAxes,
  checkAxis,
  checkChoice,
  checkDType,
  checkOptions,
  checkShape,
  type ShapeLike,
} from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import { checkNotNegative } from "../core/ranges.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { qr } from "../linalg/index.ts";
import { diagonal } from "../np/index.ts";
import { op, toScalar } from "../primitives/pointwise.ts";
import { checkedBroadcast, moveAxis, reshape } from "../primitives/views.ts";
import * as random from "../random/continuous.ts";
import { checkSampleType, FLOAT_TYPES } from "../random/sampling.ts";
import { checkKey } from "../random/threefry.ts";

export interface InitializerOptions {
  /** The default is float32. */
  readonly dtype?: DType;
}

/** Draws a tensor of `shape`. */
export type Initializer = (key: TensorLike, shape: ShapeLike, options?: InitializerOptions) => Tensor;

export interface FanOptions extends InitializerOptions {
  /** The input axes. The default is the second-to-last. */
  readonly inAxis?: number | readonly number[];
  /** The axes of the outputs. The default is the last. */
  readonly outAxis?: number | readonly number[];
  /**
   * Axes that count towards neither fan-in nor fan-out. All remaining axes are the receptive field, which counts
   * towards both.
   */
  readonly batchAxis?: number | readonly number[];
}

type Draw = (key: Tensor, sample: { shape: Shape; dtype: DType }) => Tensor;

function initializer(caller: string, defaultDType: DType | undefined, draw: Draw): Initializer {
  checkSampleType(caller, defaultDType ?? "float32", FLOAT_TYPES);
  return (key, shape, options) => {
    const { dtype = defaultDType ?? "float32" } = checkOptions(caller, options, ["dtype"]);
    return draw(checkKey(caller, key), {
      shape: checkShape(caller, shape),
      dtype: checkSampleType(caller, dtype, FLOAT_TYPES),
    });
  };
}

function fill(
  caller: string,
  value: TensorLike,
  shape: ShapeLike,
  options?: InitializerOptions,
  defaultDType: DType = "float32",
): Tensor {
  const { dtype = defaultDType } = checkOptions(caller, options, ["dtype"]);
  const tensor = toTensor(caller, value, checkDType(caller, dtype));
  return checkedBroadcast(caller, "a value", tensor, checkShape(caller, shape));
}

/** An initializer that returns zeros, and ignores its key. */
export const zeros: Initializer = (_key, shape, options) => fill("nn.initializers.zeros", 0, shape, options);

/** An initializer that returns ones, and ignores its key. */
export const ones: Initializer = (_key, shape, options) => fill("nn.initializers.ones", 1, shape, options);

/** Returns an initializer that broadcasts `value` to the shape. */
export function constant(value: TensorLike, options?: InitializerOptions): Initializer {
  const caller = "nn.initializers.constant";
  const { dtype } = checkOptions(caller, options, ["dtype"]);
  return (_key, shape, own) => fill(caller, value, shape, own, dtype);
}

const scaled = (caller: string, what: string, samples: Tensor, factor: TensorLike): Tensor =>
  samples.mul(toScalar(caller, what, factor, samples.dtype));

/** Returns an initializer that draws uniformly from 0 up to `scale`, which is 0.01 by default. */
export function uniform(options?: InitializerOptions & { readonly scale?: TensorLike }): Initializer {
  const caller = "nn.initializers.uniform";
  const { scale = 0.01, dtype } = checkOptions(caller, options, ["scale", "dtype"]);
  return initializer(caller, dtype, (key, sample) => scaled(caller, "scale", random.uniform(key, sample), scale));
}

/** Returns an initializer that draws from a normal distribution with mean 0. The default `stddev` is 0.01. */
export function normal(options?: InitializerOptions & { readonly stddev?: TensorLike }): Initializer {
  const caller = "nn.initializers.normal";
  const { stddev = 0.01, dtype } = checkOptions(caller, options, ["stddev", "dtype"]);
  return initializer(caller, dtype, (key, sample) => scaled(caller, "stddev", random.normal(key, sample), stddev));
}

export interface TruncatedNormalOptions extends InitializerOptions {
  /** The standard deviation before truncation. The default is 0.01. */
  readonly stddev?: TensorLike;
  /** The lower bound, in standard deviations. The default is -2. */
  readonly lower?: TensorLike;
  /** The upper bound, in standard deviations. The default is 2. */
  readonly upper?: TensorLike;
}

/** Returns an initializer that draws from a truncated normal distribution around 0. */
export function truncatedNormal(options?: TruncatedNormalOptions): Initializer {
  const caller = "nn.initializers.truncatedNormal";
  const {
    stddev = 0.01,
    dtype,
    lower = -2,
    upper = 2,
  } = checkOptions(caller, options, ["stddev", "dtype", "lower", "upper"]);
  return initializer(caller, dtype, (key, sample) =>
    scaled(caller, "stddev", random.truncatedNormal(key, lower, upper, sample), stddev),
  );
}

/** For each mode, the fan that divides the variance. */
const MODES = {
  fan_in: (fanIn: Tensor) => fanIn,
  fan_out: (_: Tensor, fanOut: Tensor) => fanOut,
  fan_avg: (fanIn: Tensor, fanOut: Tensor) => fanIn.add(fanOut).div(2),
  fan_geo_avg: (fanIn: Tensor, fanOut: Tensor) => fanIn.mul(fanOut).sqrt(),
};

/** Distributions with mean 0, and the variance of each. */
const DISTRIBUTIONS = {
  truncated_normal: {
    draw: (key, sample) => random.truncatedNormal(key, -2, 2, sample),
    variance: 0.8796256610342398 ** 2,
  },
  normal: { draw: random.normal, variance: 1 },
  uniform: { draw: (key, sample) => random.uniform(key, { ...sample, minval: -1 }), variance: 1 / 3 },
} satisfies Record<string, { draw: Draw; variance: number }>;

export type FanMode = "fan_in" | "fan_out" | "fan_avg" | "fan_geo_avg";
export type Distribution = "truncated_normal" | "normal" | "uniform";

function scaledByFans(
  name: string,
  scale: TensorLike,
  mode: FanMode,
  distribution: Distribution,
  options?: FanOptions,
): Initializer {
  const caller = `nn.initializers.${name}`;
  const {
    inAxis,
    outAxis = -1,
    batchAxis = [],
    dtype,
  } = checkOptions(caller, options, ["inAxis", "outAxis", "batchAxis", "dtype"]);
  checkNotNegative(caller, "scale", scale);
  const fanOf = MODES[checkChoice(caller, "mode", mode, Object.keys(MODES) as FanMode[])];
  const { draw, variance } =
    DISTRIBUTIONS[checkChoice(caller, "distribution", distribution, Object.keys(DISTRIBUTIONS) as Distribution[])];
  return initializer(caller, dtype, (key, sample) => {
    const { shape } = sample;
    if (inAxis === undefined && shape.length < 2)
      shapeMismatch(caller, "a shape with an axis of inputs and one of outputs", [shape]);
    const wide = workingDType(sample.dtype);
    const count = (sizes: Shape): Tensor => toTensor(caller, productOf(sizes), wide);
    const [inputs, outputs, batch] = [inAxis ?? -2, outAxis, batchAxis].map((axes) =>
      count(pick(shape, checkAxes(caller, axes, shape.length))),
    );
    const each = count(shape).div(batch);
    const fan = fanOf(each.div(outputs), each.div(inputs));
    const factor = toScalar(caller, "scale", scale, wide).div(fan.mul(variance)).sqrt();
    return draw(key, sample).mul(cast(factor, sample.dtype));
  });
}

/**
 * Returns an initializer with mean 0 and a variance of `scale` divided by the fan-in, the fan-out or their mean, as
 * `mode` says.
 */
export const varianceScaling = (
  scale: TensorLike,
  mode: FanMode,
  distribution: Distribution,
  options?: FanOptions,
): Initializer => scaledByFans("varianceScaling", scale, mode, distribution, options);

/** Returns `varianceScaling(1, "fan_avg", "uniform")`. */
export const glorotUniform = (options?: FanOptions): Initializer =>
  scaledByFans("glorotUniform", 1, "fan_avg", "uniform", options);

/** Returns `varianceScaling(1, "fan_avg", "truncated_normal")`. */
export const glorotNormal = (options?: FanOptions): Initializer =>
  scaledByFans("glorotNormal", 1, "fan_avg", "truncated_normal", options);

/** Returns `varianceScaling(2, "fan_in", "uniform")`. */
export const heUniform = (options?: FanOptions): Initializer =>
  scaledByFans("heUniform", 2, "fan_in", "uniform", options);

/** Returns `varianceScaling(2, "fan_in", "truncated_normal")`. */
export const heNormal = (options?: FanOptions): Initializer =>
  scaledByFans("heNormal", 2, "fan_in", "truncated_normal", options);

/** Returns `varianceScaling(1, "fan_in", "uniform")`. */
export const lecunUniform = (options?: FanOptions): Initializer =>
  scaledByFans("lecunUniform", 1, "fan_in", "uniform", options);

/** Returns `varianceScaling(1, "fan_in", "truncated_normal")`. */
export const lecunNormal = (options?: FanOptions): Initializer =>
  scaledByFans("lecunNormal", 1, "fan_in", "truncated_normal", options);

/** An alias of `glorotUniform`. */
export const xavierUniform = (options?: FanOptions): Initializer =>
  scaledByFans("xavierUniform", 1, "fan_avg", "uniform", options);

/** An alias of `glorotNormal`. */
export const xavierNormal = (options?: FanOptions): Initializer =>
  scaledByFans("xavierNormal", 1, "fan_avg", "truncated_normal", options);

/** An alias of `heUniform`. */
export const kaimingUniform = (options?: FanOptions): Initializer =>
  scaledByFans("kaimingUniform", 2, "fan_in", "uniform", options);

/** An alias of `heNormal`. */
export const kaimingNormal = (options?: FanOptions): Initializer =>
  scaledByFans("kaimingNormal", 2, "fan_in", "truncated_normal", options);

export interface OrthogonalOptions extends InitializerOptions {
  /** The default is 1. */
  readonly scale?: TensorLike;
  /** The axis of the columns. All other axes together are the rows. The default is the last. */
  readonly columnAxis?: number;
}

/**
 * Returns an initializer that draws a uniformly random matrix with orthonormal columns, or rows if there are fewer
 * rows, times `scale`.
 */
export function orthogonal(options?: OrthogonalOptions): Initializer {
  const caller = "nn.initializers.orthogonal";
  const { scale = 1, columnAxis = -1, dtype } = checkOptions(caller, options, ["scale", "columnAxis", "dtype"]);
  return initializer(caller, dtype, (key, { shape, dtype }) => {
    if (shape.length < 2 || shape.some((size) => typeof size !== "number"))
      shapeMismatch(caller, "a fixed shape of 2 axes or more", [shape]);
    if (shape.includes(0)) return fill(caller, 0, shape, { dtype });
    const axis = checkAxis(caller, columnAxis, shape.length);
    const others = shape.toSpliced(axis, 1);
    const rows = productOf(others) as number;
    const columns = shape[axis] as number;
    const [q, r] = qr(random.normal(key, { shape: [Math.max(rows, columns), Math.min(rows, columns)], dtype }));
    // With a positive diagonal in R the factors are unique, and Q is uniform.
    const tall = op("select", diagonal(r).less(0), q.neg(), q);
    const matrix = rows < columns ? moveAxis(tall, 0, 1) : tall;
    return scaled(caller, "scale", moveAxis(reshape(matrix, [...others, columns]), others.length, axis), scale);
  });
}
