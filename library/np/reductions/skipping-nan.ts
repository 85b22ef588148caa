import { expectingNaN } from "../../../compiler/ir/location.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { op } from "../../primitives/pointwise.ts";
import { identityOf, reduce } from "../../primitives/reduce.ts";
import type {
  ArgExtremeOptions,
  ExtremeOptions,
  MeanOptions,
  ReduceArguments,
  ReduceOptions,
  SumOptions,
  VarianceOptions,
} from "./basic.ts";
import { argExtreme, computeMean, computeVariance, minOrMax, sumOrProd } from "./implementations.ts";
import { mayBeNaN, planReduction, readReduceOptions, replacingNaN } from "./plan.ts";

function nanSumOrProd(reduction: "sum" | "prod", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.nan${reduction}`;
  const a = replacingNaN(toTensor(caller, x), reduction === "sum" ? 0 : 1);
  return sumOrProd(caller, reduction, a, readReduceOptions(caller, rest, ["dtype", "initial", "where"]));
}

/** Returns the sum, with NaN counted as 0. */
export const nansum = (x: TensorLike, ...options: ReduceArguments<Omit<SumOptions, "promoteIntegers">>): Tensor =>
  nanSumOrProd("sum", x, options);

/** Returns the product, with NaN counted as 1. */
export const nanprod = (x: TensorLike, ...options: ReduceArguments<Omit<SumOptions, "promoteIntegers">>): Tensor =>
  nanSumOrProd("prod", x, options);

/** Returns `found`, with `fallback` wherever all the reduced elements of `x` are NaN. */
function unlessAllNaN(
  caller: string,
  x: Tensor,
  { axis, keepdims }: ReduceOptions,
  found: Tensor,
  fallback: number,
): Tensor {
  if (!mayBeNaN(x)) return found;
  const { axes, finish } = planReduction(caller, x, { axis, keepdims });
  return expectingNaN(() => op("select", finish(reduce("min", op("is_nan", x), axes)), fallback, found));
}

function nanExtreme(reduction: "min" | "max", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.nan${reduction}`;
  const a = toTensor(caller, x);
  const options = readReduceOptions(caller, rest, ["initial", "where"]);
  const found = minOrMax(caller, reduction, replacingNaN(a, identityOf(reduction, a.dtype)), options);
  return options.initial === undefined ? unlessAllNaN(caller, a, options, found, Number.NaN) : found;
}

/** Returns the maximum, ignoring NaN. It is NaN if all elements are. */
export const nanmax = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor =>
  nanExtreme("max", x, options);

/** Returns the minimum, ignoring NaN. It is NaN if all elements are. */
export const nanmin = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor =>
  nanExtreme("min", x, options);

function nanArgExtreme(reduction: "min" | "max", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.nanarg${reduction}`;
  const a = toTensor(caller, x);
  const options = readReduceOptions<ArgExtremeOptions>(caller, rest, []);
  const found = argExtreme(caller, `arg${reduction}`, replacingNaN(a, identityOf(reduction, a.dtype)), options);
  return unlessAllNaN(caller, a, options, found, -1);
}

/** Returns the index of the first maximum, ignoring NaN. It is -1 if all elements are NaN. */
export const nanargmax = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  nanArgExtreme("max", x, options);

/** Returns the index of the first minimum, ignoring NaN. It is -1 if all elements are NaN. */
export const nanargmin = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  nanArgExtreme("min", x, options);

/** Returns the mean of the elements that are not NaN. */
export const nanmean = (x: TensorLike, ...options: ReduceArguments<MeanOptions>): Tensor =>
  computeMean("np.nanmean", x, readReduceOptions("np.nanmean", options, ["dtype", "where"]), true);

const VARIANCE_OPTIONS = ["dtype", "ddof", "where", "mean"] as const;

/** Returns the variance of the elements that are not NaN. */
export const nanvar = (x: TensorLike, ...options: ReduceArguments<Omit<VarianceOptions, "correction">>): Tensor =>
  computeVariance("np.nanvar", x, readReduceOptions("np.nanvar", options, VARIANCE_OPTIONS), { skipNaN: true });

/** Returns the standard deviation of the elements that are not NaN. */
export const nanstd = (x: TensorLike, ...options: ReduceArguments<Omit<VarianceOptions, "correction">>): Tensor =>
  computeVariance("np.nanstd", x, readReduceOptions("np.nanstd", options, VARIANCE_OPTIONS), {
    skipNaN: true,
    root: true,
  });
