import { fail } from "../../compiler/ir/location.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { fromParts } from "../primitives/complex-arithmetic.ts";
import { promoteOperands } from "../primitives/pointwise.ts";

/** Returns the complex64 numbers `x + iy`, from float32 parts. */
export function complex(x: TensorLike, y: TensorLike): Tensor {
  const [re, im] = promoteOperands("lax.complex", [x, y], "float");
  if (re.dtype === "float32") return fromParts([re, im]);
  return fail("dtype-mismatch", `lax.complex needs float32 parts, but got ${re.dtype}. Convert them with astype.`);
}
