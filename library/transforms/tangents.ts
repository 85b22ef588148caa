import { isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, sameShape, type TensorType } from "../../compiler/ir/types.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { describe } from "../core/arguments.ts";
import { toTensor, tracedNumber } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { leavesLike } from "../core/trees.ts";
import { filled } from "../primitives/pointwise.ts";

// Checks the tangents and cotangents that users pass, and converts them to tensors.

/**
 * Converts `leaf` to a tensor of the given type. A leaf that is already a tensor must have that type. `name` is for
 * errors.
 */
export function toTensorOfType(name: string, leaf: unknown, { dtype, shape }: TensorType): Tensor {
  const isTyped = leaf instanceof Tensor && !tracedNumber(leaf);
  const tensor = toTensor(name, leaf as TensorLike, isTyped ? undefined : dtype);
  if (tensor.dtype === dtype && sameShape(tensor.shape, shape)) return tensor;
  const code = tensor.dtype === dtype ? "shape-mismatch" : "dtype-mismatch";
  return fail(code, `${name} should hold a tensor of ${dtype} ${formatShape(shape)}, but holds ${describe(tensor)}.`);
}

export const zerosOf = ({ dtype, shape }: TensorType): Tensor => filled(shape, 0, dtype);

/**
 * Returns the leaves of a tangent or cotangent `tree`, which must match `types`. Those of integer values are ignored.
 */
export function checkTangents(
  name: string,
  structure: Structure,
  tree: unknown,
  types: readonly TensorType[],
): (Tensor | undefined)[] {
  return leavesLike(structure, tree, name).map((leaf, i) =>
    isInexact(types[i].dtype) ? toTensorOfType(name, leaf, types[i]) : undefined,
  );
}
