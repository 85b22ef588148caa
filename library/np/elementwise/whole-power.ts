import { isInexact } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Tensor } from "../../core/tensor.ts";
import { filled, op } from "../../primitives/pointwise.ts";

/** Raises `x` to an integer power, by repeated squaring. */
export function powerBySquaring(caller: string, x: Tensor, exponent: number): Tensor {
  if (exponent === 0) return filled(x.type.shape, 1, x.dtype);
  if (exponent < 0) {
    if (isInexact(x.dtype)) return op("div", 1, powerBySquaring(caller, x, -exponent));
    fail("invalid-argument", `${caller} cannot raise ${x.dtype} to the power ${exponent}. Convert it with astype.`);
  }
  if (exponent === 1) return x;
  const even = powerBySquaring(caller, op("mul", x, x), Math.floor(exponent / 2));
  return exponent % 2 === 0 ? even : op("mul", x, even);
}
