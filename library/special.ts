import { checkFlag, checkOptions, isPlainObject } from "./core/arguments.ts";
import { aligned, op, toBool, toFloat } from "./core/pointwise.ts";
import { reduce, reducedAxes } from "./core/reduce.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";
import { broadcast, checkedBroadcast, commonShape, keepAxes } from "./core/views.ts";
import { extremeOrIdentity } from "./np/extremes.ts";
import type { ReduceArguments, ReduceOptions } from "./np/reductions.ts";

export * from "./special-functions.ts";

/** The error function. */
export const erf = (x: TensorLike): Tensor => op("erf", toFloat("special.erf", x));

/** `1 - erf(x)`, accurate for large `x`. */
export const erfc = (x: TensorLike): Tensor => op("erfc", toFloat("special.erfc", x));

/** The inverse of `erf`, for `x` from -1 to 1. */
export const erfinv = (x: TensorLike): Tensor => op("erfinv", toFloat("special.erfinv", x));

/** The logistic function, `1 / (1 + exp(-x))`. */
export const expit = (x: TensorLike): Tensor => op("logistic", toFloat("special.expit", x));

export interface LogsumexpOptions extends ReduceOptions {
  /** A weight for each exponential. */
  readonly b?: TensorLike;
}

/** `log(sum(exp(x)))`, without overflow. */
export function logsumexp(x: TensorLike, ...options: ReduceArguments<LogsumexpOptions>): Tensor {
  const caller = "logsumexp";
  const [first, second] = options;
  const {
    axis,
    b,
    keepdims = false,
    where,
  }: LogsumexpOptions = isPlainObject(first)
    ? checkOptions<LogsumexpOptions>(caller, first, ["axis", "b", "keepdims", "where"])
    : { ...checkOptions(caller, second, ["b", "keepdims", "where"]), axis: first as LogsumexpOptions["axis"] };
  const operands = aligned(caller, b === undefined ? [x] : [x, b], "float");
  const shape = commonShape(
    caller,
    operands.map((operand) => operand.type.shape),
  );
  const [values, weights] = operands.map((operand) => broadcast(operand, shape));
  const axes = reducedAxes(caller, axis, values);

  let counted = weights ? op("select", op("ne", weights, 0), values, -Infinity) : values;
  if (where !== undefined) {
    counted = op(
      "select",
      checkedBroadcast(caller, "the option where", toBool(caller, where), shape),
      counted,
      -Infinity,
    );
  }
  const peak = extremeOrIdentity("max", op("stop_gradient", counted), axes);
  const shift = op("select", op("is_finite", peak), peak, 0);
  const terms = counted.sub(keepAxes(shift, shape, axes)).exp();
  const result = reduce("sum", weights ? terms.mul(weights) : terms, axes)
    .log()
    .add(shift);
  return checkFlag(caller, "keepdims", keepdims) ? keepAxes(result, shape, axes) : result;
}
