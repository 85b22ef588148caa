import { entriesByKind } from "../../../compiler/ir/kinds.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkOptions, isPlainObject } from "../../core/arguments.ts";
import { promote } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { checkBroadcast, op, promoteOperands, toBool } from "../../primitives/pointwise.ts";
import { type NonzeroOptions, nonzero } from "../sorting/nonzero.ts";

/** Returns `x` where `condition` is true, and `y` elsewhere. With only a condition, it is `nonzero`. */
export function where(condition: TensorLike, x: TensorLike, y: TensorLike): Tensor;
export function where(condition: TensorLike, options?: NonzeroOptions): Tensor[];
export function where(condition: TensorLike, second?: TensorLike | NonzeroOptions, y?: TensorLike): Tensor | Tensor[] {
  if (y === undefined && (second === undefined || isPlainObject(second))) {
    return nonzero(condition, second as NonzeroOptions | undefined);
  }
  const x = second as TensorLike | undefined;
  if (x === undefined || y === undefined) {
    fail("invalid-argument", "np.where needs a condition and two values to choose from.");
  }
  return op("select", ...checkBroadcast("np.where", [toBool("np.where", condition), ...promote("np.where", [x, y])]));
}

export interface ClipOptions {
  readonly min?: TensorLike | null;
  readonly max?: TensorLike | null;
}

/** The bounds of `clip`, by position or by name. A bound that is missing or `null` does not apply. */
export type ClipBounds = [min?: TensorLike | null, max?: TensorLike | null] | [options: ClipOptions];

/** Limits `x` to the range from `min` to `max`. If `min > max`, the result is `max`. */
export function clip(x: TensorLike, ...bounds: ClipBounds): Tensor {
  const named = bounds.length === 1 && isPlainObject(bounds[0]);
  const { min, max } = named
    ? checkOptions("np.clip", bounds[0] as ClipOptions, ["min", "max"])
    : ({ min: bounds[0], max: bounds[1] } as ClipOptions);
  const limits = entriesByKind({ max: min, min: max }).filter(([, bound]) => bound !== undefined && bound !== null);
  const [a, ...values] = promoteOperands("np.clip", [x, ...limits.map(([, bound]) => bound as TensorLike)]);
  return limits.reduce((clipped, [kind], i) => op(kind, clipped, values[i]), a);
}
