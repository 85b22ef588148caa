import { ARITHMETIC } from "../../compiler/ops/rules/operands.ts";
import { checkAxis, checkFlag, checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { logaddexp } from "../np/index.ts";
import { cumulate } from "../primitives/cumulative.ts";
import { checkKind, op, toFloat } from "../primitives/pointwise.ts";
import { inWorkingDType, type ReductionKind } from "../primitives/reduce.ts";
import { reverse } from "../primitives/views.ts";
import { associativeScan, type CumulativeOptions } from "./associative-scan.ts";

function withDirection(
  caller: string,
  x: Tensor,
  options: CumulativeOptions | undefined,
  run: (x: Tensor, axis: number) => Tensor,
): Tensor {
  const { axis = 0, reverse: backwards = false } = checkOptions(caller, options, ["axis", "reverse"]);
  const position = checkAxis(caller, axis, x.ndim);
  const axes = checkFlag(caller, "reverse", backwards) ? [position] : [];
  return reverse(run(reverse(x, axes), position), axes);
}

function cumulative(reduction: ReductionKind, x: TensorLike, options?: CumulativeOptions): Tensor {
  const caller = `lax.cum${reduction}`;
  const a = checkKind(caller, toTensor(caller, x), ARITHMETIC);
  return withDirection(caller, a, options, (values, axis) => cumulate(reduction, values, axis));
}

/** Returns the running sum along an axis. */
export const cumsum = (x: TensorLike, options?: CumulativeOptions): Tensor => cumulative("sum", x, options);

/** Returns the running product along an axis. */
export const cumprod = (x: TensorLike, options?: CumulativeOptions): Tensor => cumulative("prod", x, options);

/** Returns the running maximum along an axis. From a NaN onwards, it is NaN. */
export const cummax = (x: TensorLike, options?: CumulativeOptions): Tensor => cumulative("max", x, options);

/** Returns the running minimum along an axis. From a NaN onwards, it is NaN. */
export const cummin = (x: TensorLike, options?: CumulativeOptions): Tensor => cumulative("min", x, options);

/**
 * The prefix tree groups the terms of each prefix differently, so rounding could make the results decrease, or change
 * at a term of -∞. A running maximum corrects that.
 */
function runningLogsumexp(x: Tensor, axis: number): Tensor {
  const prefixes = associativeScan(logaddexp, x, { axis });
  const fixed = op("stop_gradient", prefixes);
  const rising = cumulate("max", op("select", x.equal(-Infinity), -Infinity, fixed), axis);
  // The value of `rising`, with the derivative of `prefixes`.
  const finite = op("is_finite", fixed);
  const zero = op("select", finite, prefixes, 0).sub(op("select", finite, fixed, 0));
  return op("select", finite, rising.add(zero), prefixes);
}

/** Returns `log(cumsum(exp(x)))` along an axis, without overflow. */
export const cumlogsumexp = (x: TensorLike, options?: CumulativeOptions): Tensor =>
  withDirection("lax.cumlogsumexp", toFloat("lax.cumlogsumexp", x), options, (values, axis) =>
    inWorkingDType(values, (wide) => runningLogsumexp(wide, axis)),
  );
