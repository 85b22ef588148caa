import { isInexact } from "../compiler/ir/dtype.ts";
import { fail } from "../compiler/ir/location.ts";
import { describe } from "./core/arguments.ts";
import { apply } from "./core/dispatch.ts";
import { toTensor } from "./core/operands.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";

/** Returns `x`. Throws with `message` if `x`, or a derivative that passes through it, holds a NaN or an infinity. */
export function checkNumerics(x: TensorLike, message: string): Tensor {
  if (typeof message !== "string") {
    fail("invalid-argument", `checkNumerics needs a message to fail with, but got ${describe(message)}.`);
  }
  const checked = toTensor("checkNumerics", x);
  if (!isInexact(checked.dtype)) fail("dtype-mismatch", `checkNumerics needs floats, but got ${checked.dtype}.`);
  return apply("check_numerics", [checked], { message });
}
