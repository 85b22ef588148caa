import { DTYPES, type DType } from "../../compiler/ir/dtype.ts";
import { checkOptions, checkShape, type ShapeLike } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { bitcast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { TAIL_START, withTails } from "./normal-tail.ts";
import {
  checkSampleType,
  FLOAT_FORMATS,
  FLOAT_TYPES,
  type FloatDType,
  gumbelSamples,
  normalFromUnit,
  sampleShape,
  uniformSamples,
  unitSamples,
} from "./sampling.ts";
import { checkKey, splitInTwo } from "./threefry.ts";

export interface SampleOptions {
  /** The shape of the result. The default is a scalar. */
  readonly shape?: ShapeLike;
  readonly dtype?: DType;
}

export interface UniformOptions extends SampleOptions {
  /** The lower bound. The default is 0. */
  readonly minval?: TensorLike;
  /** The upper bound, which is excluded. The default is 1. */
  readonly maxval?: TensorLike;
}

function readArguments(caller: string, key: TensorLike, options: SampleOptions | undefined) {
  const checked = checkKey(caller, key);
  const { shape = [], dtype = "float32" } = checkOptions(caller, options, ["shape", "dtype"]);
  return [checked, checkShape(caller, shape), checkSampleType(caller, dtype, FLOAT_TYPES)] as const;
}

/** Draws uniformly from `minval` up to `maxval`, which broadcast to the shape. */
export function uniform(key: TensorLike, options?: UniformOptions): Tensor {
  const caller = "random.uniform";
  const { minval = 0, maxval = 1, ...rest } = checkOptions(caller, options, ["shape", "dtype", "minval", "maxval"]);
  const [checked, shape, dtype] = readArguments(caller, key, rest);
  if (minval === 0 && maxval === 1) return unitSamples(checked, shape, dtype);
  const bounds = { minval: toTensor(caller, minval, dtype), maxval: toTensor(caller, maxval, dtype) };
  return uniformSamples(checked, sampleShape(caller, shape, bounds), bounds.minval, bounds.maxval);
}

/** Draws from the standard normal distribution. Each part of a complex64 sample has half of the variance. */
export function normal(key: TensorLike, options?: SampleOptions): Tensor {
  if (options?.dtype === "complex64") {
    const parts = splitInTwo(checkKey("random.normal", key)).map((part) =>
      normal(part, { ...options, dtype: "float32" }),
    );
    const scaled = parts.map((part) => part.div(Math.SQRT2));
    return apply("complex", scaled);
  }
  return normalFromUnit(unitSamples(...readArguments("random.normal", key, options)));
}

/** Draws from the exponential distribution with mean 1. */
export function exponential(key: TensorLike, options?: SampleOptions): Tensor {
  return op("log1p", unitSamples(...readArguments("random.exponential", key, options)).neg()).neg();
}

/** Draws from the standard Gumbel distribution. */
export const gumbel = (key: TensorLike, options?: SampleOptions): Tensor =>
  gumbelSamples(...readArguments("random.gumbel", key, options));

/** Returns the next float above `x`. It skips subnormals, which a GPU may flush to zero. It has no derivative. */
function nextAbove(x: Tensor): Tensor {
  const bits = bitcast(x, `int${DTYPES[x.dtype].bits}` as DType);
  const next = bitcast(op("select", op("lt", bits, 0), bits.sub(1), bits.add(1)), x.dtype);
  return op("select", op("eq", x, 0), FLOAT_FORMATS[x.dtype as FloatDType].tiny, next);
}

/**
 * Draws from the standard normal distribution, restricted to lie strictly between `lower` and `upper`. By default the
 * result has their shape.
 */
export function truncatedNormal(
  key: TensorLike,
  lower: TensorLike,
  upper: TensorLike,
  options?: SampleOptions,
): Tensor {
  const caller = "random.truncatedNormal";
  const [checked, , dtype] = readArguments(caller, key, {
    ...checkOptions(caller, options, ["shape", "dtype"]),
    shape: [],
  });
  const bounds = { lower: toTensor(caller, lower, dtype), upper: toTensor(caller, upper, dtype) };
  const shape = sampleShape(caller, options?.shape, bounds);
  const [from, to] = [bounds.lower, bounds.upper].map((bound) => op("erf", bound.div(Math.SQRT2)));
  const isCentral =
    typeof lower === "number" && typeof upper === "number" && lower <= TAIL_START && upper >= -TAIL_START;
  const quantiles = uniformSamples(checked, shape, from, to);
  const samples = isCentral
    ? op("erfinv", quantiles).mul(Math.SQRT2)
    : withTails(quantiles, checked, shape, bounds.lower, bounds.upper);
  return samples.clip(nextAbove(bounds.lower), nextAbove(bounds.upper.neg()).neg());
}
