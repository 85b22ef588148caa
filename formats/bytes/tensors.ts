import { isDType } from "../../compiler/ir/dtype.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import type { FileArray } from "./elements.ts";

/** Wraps `array` in a tensor without a copy. `name` names it in errors. */
export function tensorFromFile({ dtype, shape, data }: FileArray, name: string): Tensor {
  if (!isDType(dtype)) {
    const advice = 'Convert it before saving, with astype("int64").';
    return fail("unsupported-dtype", `${name} holds ${dtype}, which a tensor cannot. ${advice}`);
  }
  checkTensorSize(dtype, shape);
  return tensorOf({ dtype, shape, data: data as TypedArray });
}
