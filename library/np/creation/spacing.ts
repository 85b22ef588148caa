import { type Dim, maxDim, minDim, subDims } from "../../../compiler/ir/dim.ts";
import { type DType, isInteger } from "../../../compiler/ir/dtype.ts";
import { checkAxis, checkDType, checkFlag, checkOptions, checkSize } from "../../core/arguments.ts";
import { cast, promoteTypes, resultType, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { checkBroadcast, op } from "../../primitives/pointwise.ts";
import { iota, moveAxis } from "../../primitives/views.ts";
import { power, sign } from "../elementwise/arithmetic.ts";

export interface SpacingOptions {
  /** The number of values. The default is 50. */
  readonly num?: Dim;
  /** Whether the last value is at `stop`. The default is true. */
  readonly endpoint?: boolean;
  /** The default is the float dtype of the bounds. For an integer dtype the values are rounded down. */
  readonly dtype?: DType;
  /** Where the new axis goes, if the bounds are not scalars. The default is 0. */
  readonly axis?: number;
}

export interface LinspaceOptions extends SpacingOptions {
  readonly retstep?: false;
}

export interface LinspaceStepOptions extends SpacingOptions {
  /** Returns `[values, step]`. */
  readonly retstep: true;
}

export interface LogspaceOptions extends SpacingOptions {
  /** The default is 10. */
  readonly base?: TensorLike;
}

const SPACING_OPTIONS = ["num", "endpoint", "dtype", "axis"] as const;

/** Converts the bounds to the dtype to compute in, which has at least 32 bits. Also returns the dtype of the result. */
function readEnds(caller: string, ends: readonly TensorLike[], dtype: DType | undefined) {
  const own = resultType(caller, ends, "float");
  const resultDType = checkDType(caller, dtype ?? own);
  const wide = [own, resultDType].reduce((a, b) => promoteTypes(a, b), "float32");
  const [from, to] = checkBroadcast(
    caller,
    ends.map((end) => toTensor(caller, end, wide)),
  );
  return { from, to, resultDType };
}

function interpolate(caller: string, from: Tensor, to: Tensor, { num = 50, endpoint = true }: SpacingOptions) {
  const count = checkSize(caller, "num", num);
  const intervals = maxDim(checkFlag(caller, "endpoint", endpoint) ? subDims(count, 1) : count, 0);
  const rank = Math.max(from.ndim, to.ndim);
  const fraction = op("div", cast(iota([count, ...Array(rank).fill(1)], 0), from.dtype), maxDim(intervals, 1));
  return { values: from.mul(op("sub", 1, fraction)).add(to.mul(fraction)), intervals };
}

const moveFirstAxis = (caller: string, x: Tensor, axis = 0): Tensor => moveAxis(x, 0, checkAxis(caller, axis, x.ndim));

/** Returns evenly spaced values from `start` to `stop`, along a new axis. */
export function linspace(
  start: TensorLike,
  stop: TensorLike,
  options: LinspaceStepOptions,
): [values: Tensor, step: Tensor];
export function linspace(start: TensorLike, stop: TensorLike, options?: LinspaceOptions): Tensor;
export function linspace(
  start: TensorLike,
  stop: TensorLike,
  options?: LinspaceOptions | LinspaceStepOptions,
): Tensor | Tensor[] {
  const caller = "np.linspace";
  const { retstep = false, ...settings } = checkOptions(caller, options, [...SPACING_OPTIONS, "retstep"]);
  const { from, to, resultDType } = readEnds(caller, [start, stop], settings.dtype);
  const { values, intervals } = interpolate(caller, from, to, settings);
  const result = cast(
    moveFirstAxis(caller, isInteger(resultDType) ? values.floor() : values, settings.axis),
    resultDType,
  );
  if (!checkFlag(caller, "retstep", retstep)) return result;
  // With no interval this is 0 / 0, which gives the NaN step that NumPy returns.
  const step = op("div", op("mul", to.sub(from), minDim(intervals, 1)), intervals);
  return [result, isInteger(resultDType) ? step : cast(step, resultDType)];
}

/** Returns powers of `base` whose exponents are evenly spaced from `start` to `stop`. */
export function logspace(start: TensorLike, stop: TensorLike, options?: LogspaceOptions): Tensor {
  const caller = "np.logspace";
  const { base = 10, ...settings } = checkOptions(caller, options, [...SPACING_OPTIONS, "base"]);
  const { from, to, resultDType } = readEnds(caller, [start, stop], settings.dtype);
  const { values } = interpolate(caller, from, to, settings);
  const powers = op("pow", ...checkBroadcast(caller, [toTensor(caller, base, values.dtype), values]));
  return cast(moveFirstAxis(caller, powers, settings.axis), resultDType);
}

/** Returns a geometric progression from `start` to `stop`, which must have the same sign. */
export function geomspace(start: TensorLike, stop: TensorLike, options?: SpacingOptions): Tensor {
  const caller = "np.geomspace";
  const settings = checkOptions(caller, options, SPACING_OPTIONS);
  const { from, to, resultDType } = readEnds(caller, [start, stop], settings.dtype);
  const direction = sign(from);
  const [low, high] = [from, to].map((end) => end.div(direction).log().div(Math.LN10));
  const values = power(10, interpolate(caller, low, high, settings).values).mul(direction);
  return cast(moveFirstAxis(caller, values, settings.axis), resultDType);
}
