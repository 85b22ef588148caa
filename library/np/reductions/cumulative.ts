import type { DType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkAxis, checkDType, checkFlag, checkOptions } from "../../core/arguments.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { cumulate } from "../../primitives/cumulative.ts";
import { filled, numeric } from "../../primitives/pointwise.ts";
import { identityOf } from "../../primitives/reduce.ts";
import { alongAxis, pad } from "../../primitives/views.ts";
import type { ReduceArguments } from "./basic.ts";
import { widened } from "./forms.ts";
import { readAxisOptions, replacingNaN } from "./plan.ts";

export interface CumsumOptions {
  /** The default is to run along the flattened tensor. */
  readonly axis?: number | null;
  /** The dtype to compute in. The default is that of the tensor, or int32 for bool. */
  readonly dtype?: DType;
}

export interface CumulativeSumOptions extends CumsumOptions {
  /** Starts each line with the result for no elements. */
  readonly includeInitial?: boolean;
}

function run(caller: string, reduction: "sum" | "prod", x: Tensor, { axis, dtype }: CumsumOptions): Tensor {
  const a = dtype === undefined ? numeric(x) : cast(x, checkDType(caller, dtype));
  return cumulate(reduction, ...alongAxis(caller, a, axis ?? null));
}

function running(name: string, reduction: "sum" | "prod", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.${name}`;
  const options = readAxisOptions<CumsumOptions>(caller, rest, ["dtype"]);
  const a = toTensor(caller, x);
  return run(caller, reduction, name.startsWith("nan") ? replacingNaN(a, reduction === "sum" ? 0 : 1) : a, options);
}

/** The running sum. */
export const cumsum = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  running("cumsum", "sum", x, options);

/** The running product. */
export const cumprod = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  running("cumprod", "prod", x, options);

/** The running sum, with NaN counted as 0. */
export const nancumsum = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  running("nancumsum", "sum", x, options);

/** The running product, with NaN counted as 1. */
export const nancumprod = (x: TensorLike, ...options: ReduceArguments<CumsumOptions>): Tensor =>
  running("nancumprod", "prod", x, options);

function standard(caller: string, reduction: "sum" | "prod", x: TensorLike, options?: CumulativeSumOptions): Tensor {
  const { axis, dtype, includeInitial = false } = checkOptions(caller, options, ["axis", "dtype", "includeInitial"]);
  const a = toTensor(caller, x);
  if (a.ndim > 1 && (axis === undefined || axis === null))
    fail("invalid-axis", `${caller} needs the option axis for a tensor of ${a.ndim} dimensions.`);
  const along = checkAxis(caller, axis ?? 0, a.ndim);

  const result = run(caller, reduction, a, { axis: along, dtype: dtype ?? widened(a.dtype) });
  if (!checkFlag(caller, "includeInitial", includeInitial)) return result;
  const none = a.shape.map(() => 0);
  const initial = filled([], identityOf(reduction, result.dtype), result.dtype);
  return pad(caller, result, initial, { low: none.with(along, 1), high: none, interior: none });
}

/** `cumsum` as the array API standard has it: it never flattens, and can start from 0. */
export const cumulativeSum = (x: TensorLike, options?: CumulativeSumOptions): Tensor =>
  standard("np.cumulativeSum", "sum", x, options);

/** `cumprod` as the array API standard has it: it never flattens, and can start from 1. */
export const cumulativeProd = (x: TensorLike, options?: CumulativeSumOptions): Tensor =>
  standard("np.cumulativeProd", "prod", x, options);
