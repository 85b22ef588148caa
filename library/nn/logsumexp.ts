import { workingDType } from "../../compiler/ir/dtype.ts";
import { checkFlag } from "../core/arguments.ts";
import { cast } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import type { ReduceArguments, ReduceOptions } from "../np/reductions/basic.ts";
import { planReduction, readReduceOptions } from "../np/reductions/plan.ts";
import { filled, op, promoteOperands, toFloat } from "../primitives/pointwise.ts";
import { extremeOrIdentity, inWorkingDType, reduce } from "../primitives/reduce.ts";
import { broadcast, commonShape, restoreAxes } from "../primitives/views.ts";

export interface LogsumexpOptions extends ReduceOptions {
  /** A weight for each exponential. */
  readonly b?: TensorLike;
  /** Returns `[log(abs(sum)), sign(sum)]`, so that the sum may be negative. */
  readonly returnSign?: boolean;
}

const realPart = (x: Tensor): Tensor => (x.dtype === "complex64" ? cast(x, "float32") : x);

/**
 * Returns `weights * exp(exponents)`. A weight of 0 must give 0 whatever its exponent is, but the derivative by that
 * weight is the exponential. So for those weights the exponent is capped, to keep the exponential finite, instead of
 * being masked.
 */
function weightedExponentials(exponents: Tensor, weights: Tensor): Tensor {
  const limit = exponents.dtype === "float64" ? 709.78 : 88.72;
  const size = realPart(exponents);
  const isSafe = op("or", weights.notEqual(0), size.less(limit));
  const capped = op("select", op("is_nan", size), -Infinity, filled([], limit, exponents.dtype));
  return op("select", isSafe, exponents, capped).exp().mul(weights);
}

/** Computes the sum of the exponentials in the form `sum * exp(shift)`. `logOf(x)` returns `log(x * exp(shift))`. */
function shiftedSum(caller: string, values: Tensor, options: ReduceOptions, weights?: Tensor) {
  const { axes, masked, finish } = planReduction(caller, values, options);
  const counted = masked("max", values);
  const weighed = weights ? op("select", weights.notEqual(0), counted, -Infinity) : counted;
  const peak = extremeOrIdentity("max", op("stop_gradient", realPart(weighed)), axes);
  const shift = op("select", op("is_finite", peak), peak, 0);
  const exponents = counted.sub(restoreAxes(shift, values.type.shape, axes));
  const terms = weights ? weightedExponentials(exponents, masked("sum", weights)) : exponents.exp();
  // A sum of only zeros has the logarithm -∞ and the derivative 0. Differentiating log(0) would give 0 / 0.
  const logOf = (x: Tensor): Tensor => {
    const isEmpty = op("and", peak.equal(-Infinity), x.equal(0));
    return op("select", isEmpty, -Infinity, op("select", isEmpty, 1, x).log().add(shift));
  };
  return { sum: reduce("sum", terms, axes), logOf, finish };
}

/** Returns `log(sum(exp(x)))`, without overflow. */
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
  } = readReduceOptions<LogsumexpOptions>(caller, options, ["b", "returnSign", "where"]);
  const operands = promoteOperands(caller, b === undefined ? [x] : [x, b], "float");
  const [{ dtype }] = operands;
  const shapes = operands.map((operand) => operand.type.shape);
  const shape = commonShape(caller, shapes);
  const [values, weights] = operands.map((operand) => broadcast(cast(operand, workingDType(dtype)), shape));
  const { sum, logOf, finish } = shiftedSum(caller, values, settings, weights);
  if (!checkFlag(caller, "returnSign", returnSign)) return cast(finish(logOf(sum)), dtype);
  return [logOf(sum.abs()), op("sign", sum)].map((part) =>
    finish(part.dtype === values.dtype ? cast(part, dtype) : part),
  );
}

/** Returns `log(mean(exp(x)))`, without overflow. */
export function logmeanexp(x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor {
  const caller = "nn.logmeanexp";
  const settings = readReduceOptions(caller, options, ["where"]);
  return inWorkingDType(toFloat(caller, x), (values) => {
    const { sum, logOf, finish } = shiftedSum(caller, values, settings);
    return finish(logOf(sum.div(planReduction(caller, values, settings).count(sum.dtype))));
  });
}
