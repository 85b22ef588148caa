import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { toBool } from "../../primitives/pointwise.ts";
import { type Axis, type Reduction, reduce } from "../../primitives/reduce.ts";
import { accumulate, argExtreme, average, extreme, spread } from "./forms.ts";
import { plan, readOptions } from "./plan.ts";

export interface ReduceOptions {
  /** The default is every axis. */
  readonly axis?: Axis;
  /** Leaves each reduced axis in the result, with one entry. */
  readonly keepdims?: boolean;
  /** A bool tensor that says which elements count. */
  readonly where?: TensorLike;
}

export interface ExtremeOptions extends ReduceOptions {
  /** One more value to take in. */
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
  /** The divisor is the count less this. The default is 0. */
  readonly ddof?: TensorLike;
  /** Another name for `ddof`. */
  readonly correction?: TensorLike;
  /** The mean, if it is known already, with the reduced axes kept. */
  readonly mean?: TensorLike;
}

export interface ArgExtremeOptions {
  /** The default is to search the flattened tensor. */
  readonly axis?: number | null;
  /** Leaves the searched axis in the result, with one entry. */
  readonly keepdims?: boolean;
}

/** What follows the tensor in a call of a reduction: options, or an axis and then the other options. */
export type ReduceArguments<Options extends { readonly axis?: Axis }> =
  [options?: Options] | [axis: Options["axis"], options?: Omit<Options, "axis">];

const SUM_OPTIONS = ["dtype", "initial", "where", "promoteIntegers"] as const;
const VARIANCE_OPTIONS = ["dtype", "ddof", "correction", "where", "mean"] as const;

/** The sum. Bools and narrow integers are added in 32 bits. */
export const sum = (x: TensorLike, ...options: ReduceArguments<SumOptions>): Tensor =>
  accumulate("np.sum", "sum", x, readOptions("np.sum", options, SUM_OPTIONS));

/** The product. Bools and narrow integers are multiplied in 32 bits. */
export const prod = (x: TensorLike, ...options: ReduceArguments<SumOptions>): Tensor =>
  accumulate("np.prod", "prod", x, readOptions("np.prod", options, SUM_OPTIONS));

/** The greatest element, or NaN if there is one. */
export const max = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor =>
  extreme("np.max", "max", x, readOptions("np.max", options, ["initial", "where"]));

/** The least element, or NaN if there is one. */
export const min = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor =>
  extreme("np.min", "min", x, readOptions("np.min", options, ["initial", "where"]));

function quantify(caller: string, reduction: Reduction, x: TensorLike, rest: readonly unknown[]): Tensor {
  const a = toBool(caller, x);
  const { axes, masked, finish } = plan(caller, a, readOptions(caller, rest, ["where"]));
  return finish(reduce(reduction, masked(reduction, a), axes));
}

/** Whether every element is true, or not zero. */
export const all = (x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor =>
  quantify("np.all", "min", x, options);

/** Whether some element is true, or not zero. */
export const any = (x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor =>
  quantify("np.any", "max", x, options);

/** The arithmetic mean, as a float unless `dtype` says otherwise. */
export const mean = (x: TensorLike, ...options: ReduceArguments<MeanOptions>): Tensor =>
  average("np.mean", x, readOptions("np.mean", options, ["dtype", "where"]));

/** The variance: the mean of the squared distances from the mean. */
const variance = (x: TensorLike, ...options: ReduceArguments<VarianceOptions>): Tensor =>
  spread("np.var", x, readOptions("np.var", options, VARIANCE_OPTIONS));

export { variance as var };

/** The standard deviation. */
export const std = (x: TensorLike, ...options: ReduceArguments<VarianceOptions>): Tensor =>
  spread("np.std", x, readOptions("np.std", options, VARIANCE_OPTIONS), { root: true });

/** The position of the first greatest element, or of the first NaN, as int32. */
export const argmax = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  argExtreme("np.argmax", "argmax", x, readOptions<ArgExtremeOptions>("np.argmax", options, []));

/** The position of the first least element, or of the first NaN, as int32. */
export const argmin = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  argExtreme("np.argmin", "argmin", x, readOptions<ArgExtremeOptions>("np.argmin", options, []));
