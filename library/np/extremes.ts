import { lowerBound } from "../../compiler/ir/dim.ts";
import { pick } from "../../compiler/ir/types.ts";
import { apply } from "../core/dispatch.ts";
import { reduce } from "../core/reduce.ts";
import type { Tensor } from "../core/tensor.ts";

/** Like `reduce`, but a symbolic size that turns out to be zero gives the identity too, where `reduce` refuses the call. */
export function extremeOrIdentity(reduction: "min" | "max", x: Tensor, axes: readonly number[]): Tensor {
  const sizes = pick(x.type.shape, axes);
  const plain = x.dtype === "bool" || sizes.includes(0) || sizes.every((size) => lowerBound(size) >= 1);
  return plain ? reduce(reduction, x, axes) : apply(`reduce_${reduction}`, [x], { axes, allow_empty: true });
}
