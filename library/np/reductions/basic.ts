import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { toBool } from "../../primitives/pointwise.ts";
import { type Axis, type ReductionKind, reduce } from "../../primitives/reduce.ts";
import { argExtreme, computeMean, computeVariance, minOrMax, sumOrProd } from "./implementations.ts";
import { planReduction, readReduceOptions } from "./plan.ts";

export interface ReduceOptions {
  /** The axes to reduce. The default is all of them. */
  readonly axis?: Axis;
  /** Keeps each reduced axis in the result, with size 1. */
  readonly keepdims?: boolean;
  /** A bool tensor that selects the elements to include. */
  readonly where?: TensorLike;
}

export interface ExtremeOptions extends ReduceOptions {
  /** An extra value to include in the reduction. */
  readonly initial?: TensorLike;
}

export interface MeanOptions extends ReduceOptions {
  /** The dtype to compute in. */
  readonly dtype?: DType;
}

export interface SumOptions extends ExtremeOptions, MeanOptions {
  /** Whether bools and narrow integers are widened to 32 bits when there is no `dtype`. The default is true. */
  readonly promoteIntegers?: boolean;
}

export interface VarianceOptions extends MeanOptions {
  /** The divisor is the number of elements minus `ddof`. The default is 0. */
  readonly ddof?: TensorLike;
  /** Another name for `ddof`. */
  readonly correction?: TensorLike;
  /** The mean, if it is known already, with the reduced axes kept. */
  readonly mean?: TensorLike;
}

export interface ArgExtremeOptions {
  /** The axis to search. By default the tensor is flattened. */
  readonly axis?: number | null;
  /** Keeps the searched axis in the result, with size 1. */
  readonly keepdims?: boolean;
}

/** What follows the tensor in a call of a reduction: options, or an axis and then the other options. */
export type ReduceArguments<Options extends { readonly axis?: Axis }> =
  [options?: Options] | [axis: Options["axis"], options?: Omit<Options, "axis">];

const SUM_OPTIONS = ["dtype", "initial", "where", "promoteIntegers"] as const;
const VARIANCE_OPTIONS = ["dtype", "ddof", "correction", "where", "mean"] as const;

/** Returns the sum. Bools and narrow integers are added in 32 bits. */
export const sum = (x: TensorLike, ...options: ReduceArguments<SumOptions>): Tensor =>
  sumOrProd("np.sum", "sum", x, readReduceOptions("np.sum", options, SUM_OPTIONS));

/** Returns the product. Bools and narrow integers are multiplied in 32 bits. */
export const prod = (x: TensorLike, ...options: ReduceArguments<SumOptions>): Tensor =>
  sumOrProd("np.prod", "prod", x, readReduceOptions("np.prod", options, SUM_OPTIONS));

/** Returns the maximum, or NaN if any element is NaN. */
export const max = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor =>
  minOrMax("np.max", "max", x, readReduceOptions("np.max", options, ["initial", "where"]));

/** Returns the minimum, or NaN if any element is NaN. */
export const min = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor =>
  minOrMax("np.min", "min", x, readReduceOptions("np.min", options, ["initial", "where"]));

function reduceBools(caller: string, reduction: ReductionKind, x: TensorLike, rest: readonly unknown[]): Tensor {
  const a = toBool(caller, x);
  const { axes, masked, finish } = planReduction(caller, a, readReduceOptions(caller, rest, ["where"]));
  return finish(reduce(reduction, masked(reduction, a), axes));
}

/** Returns whether every element is true, or not zero. */
export const all = (x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor =>
  reduceBools("np.all", "min", x, options);

/** Returns whether some element is true, or not zero. */
export const any = (x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor =>
  reduceBools("np.any", "max", x, options);

/** Returns the arithmetic mean, as a float unless `dtype` says otherwise. */
export const mean = (x: TensorLike, ...options: ReduceArguments<MeanOptions>): Tensor =>
  computeMean("np.mean", x, readReduceOptions("np.mean", options, ["dtype", "where"]));

/** Returns the variance: the mean of the squared distances from the mean. */
const variance = (x: TensorLike, ...options: ReduceArguments<VarianceOptions>): Tensor =>
  computeVariance("np.var", x, readReduceOptions("np.var", options, VARIANCE_OPTIONS));

export { variance as var };

/** Returns the standard deviation. */
export const std = (x: TensorLike, ...options: ReduceArguments<VarianceOptions>): Tensor =>
  computeVariance("np.std", x, readReduceOptions("np.std", options, VARIANCE_OPTIONS), { root: true });

/** Returns the int32 index of the first maximum, or of the first NaN. */
export const argmax = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  argExtreme("np.argmax", "argmax", x, readReduceOptions<ArgExtremeOptions>("np.argmax", options, []));

/** Returns the int32 index of the first minimum, or of the first NaN. */
export const argmin = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  argExtreme("np.argmin", "argmin", x, readReduceOptions<ArgExtremeOptions>("np.argmin", options, []));
