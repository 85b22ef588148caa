import type { Tensor } from "../../../library/core/tensor.ts";
import { asTensor, type OnnxValue } from "../values.ts";

/** Reshapes a condition or a count to a scalar, since it may be any tensor of one element. */
export function scalarOf(value: OnnxValue, what: string): Tensor {
  const tensor = asTensor(value, what);
  return tensor.ndim === 0 ? tensor : tensor.reshape([]);
}
