import { expectingNaN } from "../../compiler/ir/location.ts";
import { checkOptions } from "../core/arguments.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { type CompositeName, composite } from "../primitives/composite.ts";
import { op, toBool, toFloat } from "../primitives/pointwise.ts";
import { type Axis, extremeOrIdentity, inWorkingDType, reducedAxes, reduceKeepdims } from "../primitives/reduce.ts";
import { checkedBroadcast, restoreAxes } from "../primitives/views.ts";

export interface SoftmaxOptions {
  /** The default is the last axis. */
  readonly axis?: Axis;
  /** A bool tensor that selects the elements to include. The others get a probability of 0. */
  readonly where?: TensorLike;
}

const peakOf = (logits: Tensor, axes: readonly number[]): Tensor =>
  restoreAxes(extremeOrIdentity("max", logits, axes), logits.type.shape, axes);

/** Applies the composite `name` to the elements that `where` selects. The others come out as `excluded`. */
function overLogits(
  caller: string,
  name: CompositeName,
  excluded: number,
  x: TensorLike,
  options: SoftmaxOptions | undefined,
  body: (logits: Tensor, axes: number[]) => Tensor,
): Tensor {
  const { axis = -1, where } = checkOptions(caller, options, ["axis", "where"]);
  const a = toFloat(caller, x);
  const axes = reducedAxes(caller, axis, a);
  const run = (logits: Tensor): Tensor =>
    inWorkingDType(logits, (wide) => composite(name, [wide], { axes }, (input) => body(input, axes)));
  if (where === undefined) return run(a);
  const mask = checkedBroadcast(caller, "the option where", toBool(caller, where), a.type.shape);
  // A row with no selected element is NaN until it is masked.
  const result = expectingNaN(() => run(op("select", mask, a, -Infinity)));
  return op("select", mask, result, excluded);
}

/** Returns `exp(x)`, scaled to sum to 1 along an axis. */
export const softmax = (x: TensorLike, options?: SoftmaxOptions): Tensor =>
  overLogits("nn.softmax", "softmax", 0, x, options, (logits, axes) => {
    const weights = logits.sub(peakOf(logits, axes)).exp();
    return weights.mul(op("div", 1, reduceKeepdims("sum", weights, axes)));
  });

/** Returns the logarithm of `softmax`, without underflow. */
export const logSoftmax = (x: TensorLike, options?: SoftmaxOptions): Tensor =>
  overLogits("nn.logSoftmax", "log_softmax", -Infinity, x, options, (logits, axes) => {
    // The shift cancels, so no derivative need pass through it.
    const shifted = logits.sub(peakOf(op("stop_gradient", logits), axes));
    return shifted.sub(reduceKeepdims("sum", shifted.exp(), axes).log());
  });
