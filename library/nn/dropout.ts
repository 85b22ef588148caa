import { workingDType } from "../../compiler/ir/dtype.ts";
import { checkAxes, checkFlag, checkOptions } from "../core/arguments.ts";
import { checkFraction } from "../core/ranges.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op, toFloat, toScalar } from "../primitives/pointwise.ts";
import { inWorkingDType } from "../primitives/reduce.ts";
import { unitSamples } from "../random/sampling.ts";
import { checkKey } from "../random/threefry.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";

export interface DropoutOptions {
  /** Axes along which elements are dropped or kept together. */
  readonly broadcastDims?: readonly number[];
  /** Turns dropout off, as for evaluation. The key is then ignored. */
  readonly deterministic?: boolean;
}

const drop = jitWhenLarge(({ key, x, rate }: Record<"key" | "x" | "rate", Tensor>, shared: number[]) => {
  const shape = x.type.shape.map((size, axis) => (shared.includes(axis) ? 1 : size));
  const chance = op("sub", 1, rate);
  const isKept = unitSamples(key, shape).less(chance);
  // At a rate of 1 nothing is kept, and a division by 0 would make the gradient NaN.
  const gain = op("div", 1, op("select", chance.greater(0), chance, 1));
  return inWorkingDType(x, (wide) => op("select", isKept, wide.mul(gain), 0));
});

/** Sets each element of `x` to 0 with probability `rate`, and scales the others up so that the mean is unchanged. */
export function dropout(
  key: TensorLike | null | undefined,
  x: TensorLike,
  rate: TensorLike,
  options?: DropoutOptions,
): Tensor {
  const caller = "nn.dropout";
  const { broadcastDims = [], deterministic = false } = checkOptions(caller, options, [
    "broadcastDims",
    "deterministic",
  ]);
  const isOff = checkFlag(caller, "deterministic", deterministic);
  const checked = isOff ? undefined : checkKey(caller, key as TensorLike);
  const a = toFloat(caller, x);
  const shared = checkAxes(caller, broadcastDims, a.ndim);
  checkFraction(caller, "rate", rate);
  if (!checked || rate === 0) return a;
  return drop(a.size, { key: checked, x: a, rate: toScalar(caller, "rate", rate, workingDType(a.dtype)) }, shared);
}
