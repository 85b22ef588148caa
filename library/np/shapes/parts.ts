import type { DType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { omit } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxis, checkDType, checkList } from "../../core/arguments.ts";
import { promote, toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { join, mayMatch } from "../../primitives/views.ts";

// Argument checks shared by the functions that join tensors.

export function toParts(caller: string, arrays: unknown, dtype: DType | undefined): Tensor[] {
  const parts = (arrays instanceof Tensor ? [...arrays] : checkList(caller, "tensors", arrays)) as TensorLike[];
  if (parts.length === 0) fail("invalid-argument", `${caller} needs at least one tensor.`);
  if (dtype === undefined) return promote(caller, parts);
  return parts.map((part) => toTensor(caller, part, checkDType(caller, dtype)));
}

/** Like `join`, but checks the axis and the shapes first. */
export function checkedJoin(caller: string, parts: Tensor[], axis: unknown): Tensor {
  const { shape } = parts[0].type;
  if (shape.length === 0) fail("shape-mismatch", `${caller} cannot join scalars. Use np.stack.`);
  const along = checkAxis(caller, axis, shape.length);
  const mismatched = parts.find(
    (part) => part.ndim !== shape.length || !mayMatch(omit(part.shape, [along]), omit(shape, [along])),
  );
  if (mismatched) shapeMismatch(caller, `shapes that differ only along axis ${along}`, [shape, mismatched.shape]);
  return join(parts, along);
}
