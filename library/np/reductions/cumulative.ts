import type { DType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkAxis, checkDType, checkFlag, checkOptions } from "../../core/arguments.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { cumulate } from "../../primitives/cumulative.ts";
import { boolToInt32, filled } from "../../primitives/pointwise.ts";
import { identityOf } from "../../primitives/reduce.ts";
import { alongAxis, pad } from "../../primitives/views.ts";
import type { ReduceArguments } from "./basic.ts";
import { sumDType } from "./implementations.ts";
import { readAxisOptions, replacingNaN } from "./plan.ts";

export interface CumsumOptions {
  /** The axis to accumulate along. By default the tensor is flattened. */
  readonly axis?: number | null;
  /** The dtype to compute in. The default is that of the tensor, or int32 for bool. */
  readonly dtype?: DType;
}

export interface CumulativeSumOptions extends CumsumOptions {
  /** Prepends the identity, 0 or 1, along the axis. */
  readonly includeInitial?: boolean;
}

function cumulateAlong(caller: string, reduction: "sum" | "prod", x: Tensor, { axis, dtype }: CumsumOptions): Tensor {
  const a = dtype === undefined ? boolToInt32(x) : cast(x, checkDType(caller, dtype));
  return cumulate(reduction, ...alongAxis(caller, a, axis ?? null));
}

function numpyCumulative(name: string, reduction: "sum" | "prod", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.${name}`;
  const options = readAxisOptions<CumsumOptions>(caller, rest, ["dtype"]);
  const a = toTensor(caller, x);
  return cumulateAlong(
    caller,
    reduction,
    name.startsWith("nan") ? replacingNaN(a, reduction === "sum" ? 0 : 1) : a,
    options,
  );
}

/** Returns the running sum. */
export const cumsum = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  numpyCumulative("cumsum", "sum", x, options);

/** Returns the running product. */
export const cumprod = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  numpyCumulative("cumprod", "prod", x, options);

/** Returns the running sum, with NaN counted as 0. */
export const nancumsum = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  numpyCumulative("nancumsum", "sum", x, options);

/** Returns the running product, with NaN counted as 1. */
export const nancumprod = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  numpyCumulative("nancumprod", "prod", x, options);

function arrayApiCumulative(
  caller: string,
  reduction: "sum" | "prod",
  x: TensorLike,
  options?: CumulativeSumOptions,
): Tensor {
  const { axis, dtype, includeInitial = false } = checkOptions(caller, options, ["axis", "dtype", "includeInitial"]);
  const a = toTensor(caller, x);
  if (a.ndim > 1 && (axis === undefined || axis === null))
    fail("invalid-axis", `${caller} needs the option axis for a tensor of ${a.ndim} dimensions.`);
  const along = checkAxis(caller, axis ?? 0, a.ndim);

  const result = cumulateAlong(caller, reduction, a, { axis: along, dtype: dtype ?? sumDType(a.dtype) });
  if (!checkFlag(caller, "includeInitial", includeInitial)) return result;
  const none = a.shape.map(() => 0);
  const initial = filled([], identityOf(reduction, result.dtype), result.dtype);
  return pad(caller, result, initial, { low: none.with(along, 1), high: none, interior: none });
}

/** The array API standard's version of `cumsum`: it never flattens, and can start from 0. */
export const cumulativeSum = (x: TensorLike, options?: CumulativeSumOptions): Tensor =>
  arrayApiCumulative("np.cumulativeSum", "sum", x, options);

/** The array API standard's version of `cumprod`: it never flattens, and can start from 1. */
export const cumulativeProd = (x: TensorLike, options?: CumulativeSumOptions): Tensor =>
  arrayApiCumulative("np.cumulativeProd", "prod", x, options);
