import type { Tensor } from "../../../library/core/tensor.ts";
import { asTensor, type OnnxValue } from "../values.ts";

/** A condition or a count, which may come as a tensor of one element. */
export function scalarOf(value: OnnxValue, what: string): Tensor {
  const tensor = asTensor(value, what);
  return tensor.ndim === 0 ? tensor : tensor.reshape([]);
}
