import { isHalf } from "../../compiler/ir/dtype.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import { cast } from "../../library/core/operands.ts";
import { isRecording } from "../../library/core/tape-recording.ts";
import { storageOf, type Tensor, tensorOf } from "../../library/core/tensor.ts";

// In an imported model, float16 and bfloat16 are only storage formats. The importer widens each operand to float32, so
// no op sees a 16-bit float. Values are rounded to 16 bits only by the model's own casts, and at its outputs.

const float32Views = new WeakMap<Tensor, Tensor>();

/** Converts a 16-bit float tensor to float32, and returns any other unchanged. */
export function widened(x: Tensor): Tensor {
  if (!isHalf(x.dtype)) return x;
  // While tracing, emit a real conversion, so that the compiled program stores the weight in 16 bits.
  if (currentTrace() || x.traced || x.device !== "cpu" || isRecording()) return cast(x, "float32");
  // On the host the elements are already stored as float32. Sharing them saves a copy of every weight.
  const data = storageOf(x).array();
  const view = float32Views.get(x) ?? tensorOf({ dtype: "float32", shape: x.shape, data });
  float32Views.set(x, view);
  return view;
}
