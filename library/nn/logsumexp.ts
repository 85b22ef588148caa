import { workingDType } from "../../compiler/ir/dtype.ts";
import { checkFlag } from "../core/arguments.ts";
import { cast } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import type { ReduceArguments, ReduceOptions } from "../np/reductions/basic.ts";
import { plan, readOptions } from "../np/reductions/plan.ts";
import { aligned, op, toFloat } from "../primitives/pointwise.ts";
import { extremeOrIdentity, inWorkingDType, reduce } from "../primitives/reduce.ts";
import { broadcast, commonShape, keepAxes } from "../primitives/views.ts";

export interface LogsumexpOptions extends ReduceOptions {
  /** A weight for each exponential. */
  readonly b?: TensorLike;
  /** Gives `[log(abs(sum)), sign(sum)]`, so that the sum may be negative. */
  readonly returnSign?: boolean;
}

/** The sum of the exponentials as `sum * exp(shift)`. */
function shiftedSum(caller: string, values: Tensor, options: ReduceOptions, weights?: Tensor) {
  const { axes, masked, finish } = plan(caller, values, options);
  const counted = masked("max", weights ? op("select", op("ne", weights, 0), values, -Infinity) : values);
  const peak = extremeOrIdentity(
    "max",
    op("stop_gradient", cast(counted, values.dtype === "complex64" ? "float32" : values.dtype)),
    axes,
  );
  const shift = op("select", op("is_finite", peak), peak, 0);
  const terms = counted.sub(keepAxes(shift, values.type.shape, axes)).exp();
  return { sum: reduce("sum", weights ? terms.mul(weights) : terms, axes), shift, finish };
}

/** `log(sum(exp(x)))`, without overflow. */
export function logsumexp(
  x: TensorLike,
  ...options: ReduceArguments<LogsumexpOptions & { returnSign?: false }>
): Tensor;
export function logsumexp(
  x: TensorLike,
  ...options: ReduceArguments<LogsumexpOptions & { returnSign: true }>
): [magnitude: Tensor, sign: Tensor];
export function logsumexp(x: TensorLike, ...options: ReduceArguments<LogsumexpOptions>): Tensor | Tensor[];
export function logsumexp(x: TensorLike, ...options: ReduceArguments<LogsumexpOptions>): Tensor | Tensor[] {
  const caller = "logsumexp";
  const {
    b,
    returnSign = false,
    ...settings
  } = readOptions<LogsumexpOptions>(caller, options, ["b", "returnSign", "where"]);
  const operands = aligned(caller, b === undefined ? [x] : [x, b], "float");
  const [{ dtype }] = operands;
  const shape = commonShape(
    caller,
    operands.map((operand) => operand.type.shape),
  );
  const [values, weights] = operands.map((operand) => broadcast(cast(operand, workingDType(dtype)), shape));
  const { sum, shift, finish } = shiftedSum(caller, values, settings, weights);
  if (!checkFlag(caller, "returnSign", returnSign)) return cast(finish(sum.log().add(shift)), dtype);
  return [sum.abs().log().add(shift), op("sign", sum)].map((part) =>
    finish(part.dtype === values.dtype ? cast(part, dtype) : part),
  );
}

/** `log(mean(exp(x)))`, without overflow. */
export function logmeanexp(x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor {
  const caller = "nn.logmeanexp";
  const settings = readOptions(caller, options, ["where"]);
  return inWorkingDType(toFloat(caller, x), (values) => {
    const { sum, shift, finish } = shiftedSum(caller, values, settings);
    return finish(
      sum
        .div(plan(caller, values, settings).count(sum.dtype))
        .log()
        .add(shift),
    );
  });
}
