import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { checkAxis, checkDType, checkOptions, checkSize } from "../core/arguments.ts";
import { cast, toIndex } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { iota, reshape } from "../primitives/views.ts";

export interface OneHotOptions {
  /** Where the new axis goes. The default is last. */
  readonly axis?: number;
  /** The default is float32. */
  readonly dtype?: DType;
}

/**
 * Returns, for each integer of `x`, a vector with 1 at that index and 0 elsewhere. An index out of range gives all
 * zeros.
 */
export function oneHot(x: TensorLike, numClasses: Dim, options?: OneHotOptions): Tensor {
  const caller = "nn.oneHot";
  const { axis = -1, dtype = "float32" } = checkOptions(caller, options, ["axis", "dtype"]);
  const labels = toIndex(caller, x);
  const place = checkAxis(caller, axis, labels.ndim + 1);
  const shape = labels.type.shape.toSpliced(place, 0, checkSize(caller, "number of classes", numClasses));
  return cast(op("eq", reshape(labels, shape.with(place, 1)), iota(shape, place)), checkDType(caller, dtype));
}
