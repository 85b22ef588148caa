import type { Dequantization } from "../../compiler/ops/primitives/dequantize.ts";
import { ENCODINGS, type EncodingName } from "../../compiler/ops/primitives/encodings.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";

export type { EncodingName };

/** Whether `x` can be stored in the encoding `integer`. */
export const isNarrowInteger = (x: Tensor): boolean => ENCODINGS.integer.storedAs.includes(x.dtype);

/**
 * Returns `(values - zero) * scale` in float32, where `values` is `stored` decoded with `encoding`. The three broadcast
 * together.
 */
export function dequantize(
  stored: Tensor,
  encoding: EncodingName,
  zero = toTensor("dequantize", 0, "uint8"),
  scale = toTensor("dequantize", 1, "float32"),
  options: Pick<Dequantization, "activations"> = {},
): Tensor {
  const offset = isNarrowInteger(zero) ? zero : cast(zero, "float32");
  return apply("dequantize", [stored, offset, cast(scale, "float32")], { encoding, ...options });
}
