import { isHalf } from "../../compiler/ir/dtype.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import { cast } from "../../library/core/operands.ts";
import { isRecording } from "../../library/core/recording.ts";
import { storageOf, type Tensor, tensorOf } from "../../library/core/tensor.ts";

// In an imported model, float16 and bfloat16 are storage formats. A graph walker widens each operand to float32, so no op
// sees a 16-bit float. Values are rounded only by the model's own casts, and at its outputs.

const float32Views = new WeakMap<Tensor, Tensor>();

/** `x` in float32 if it is a 16-bit float. */
export function widened(x: Tensor): Tensor {
  if (!isHalf(x.dtype)) return x;
  // A graph keeps the dtype of a weight, so that a compiled program holds only its 16 bits.
  if (currentTrace() || x.traced || x.device !== "cpu" || isRecording()) return cast(x, "float32");
  // The elements are already held as float32. Sharing them saves a copy of every weight.
  const data = storageOf(x).array();
  const view = float32Views.get(x) ?? tensorOf({ dtype: "float32", shape: x.shape, data });
  float32Views.set(x, view);
  return view;
}
