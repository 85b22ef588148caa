import { isDType } from "../../compiler/ir/dtype.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import type { FileArray } from "./elements.ts";

/** A tensor that takes over the elements of `array`. `name` is what errors call it. */
export function tensorFromFile({ dtype, shape, data }: FileArray, name: string): Tensor {
  if (!isDType(dtype)) {
    const advice = 'Convert it before saving, with astype("int64").';
    return fail("unsupported-dtype", `${name} holds ${dtype}, which a tensor cannot. ${advice}`);
  }
  checkTensorSize(dtype, shape);
  return tensorOf({ dtype, shape, data: data as TypedArray });
}
