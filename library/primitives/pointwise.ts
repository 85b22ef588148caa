import type { Dim } from "../../compiler/ir/dim.ts";
import { DTYPES, type DType, type DTypeKind } from "../../compiler/ir/dtype.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, type Shape } from "../../compiler/ir/types.ts";
import { isTypedArray } from "../core/data.ts";
import { apply } from "../core/dispatch.ts";
import { cast, type Promotion, promote, resultType, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { broadcast, commonShape } from "./views.ts";

// Helpers for elementwise functions: applying a primitive, promotion, and checks of dtypes and broadcasting.

/** Applies an elementwise primitive. A number or a size becomes a scalar with the dtype of the last tensor operand. */
export function op(kind: OpKind, ...operands: (Tensor | Dim)[]): Tensor {
  if (operands.every((operand) => operand instanceof Tensor)) return apply(kind, operands);
  const { dtype } = operands.findLast((operand) => operand instanceof Tensor) as Tensor;
  const inputs = operands.map((operand) => (operand instanceof Tensor ? operand : toTensor(kind, operand, dtype)));
  return apply(kind, inputs);
}

/** Returns a tensor of `shape` filled with `value`, as a broadcast scalar. */
export const filled = (shape: Shape, value: Dim, dtype: DType): Tensor =>
  broadcast(toTensor("np.full", value, dtype), shape);

/** Returns whether `whole` ends with `shape`, as it does for a scalar or a bias. Such shapes always broadcast. */
function isSuffix(shape: Shape, whole: Shape): boolean {
  const offset = whole.length - shape.length;
  return shape.every((size, axis) => size === whole[offset + axis]);
}

/** Throws unless `tensors` broadcast together. */
export function checkBroadcast(caller: string, tensors: Tensor[]): Tensor[] {
  if (tensors.every(({ type }) => isSuffix(type.shape, tensors[0].type.shape))) return tensors;
  commonShape(
    caller,
    tensors.map(({ type }) => type.shape).filter((shape) => shape.length > 0),
  );
  return tensors;
}

/** Promotes `operands` to tensors of one dtype, and checks that they broadcast together. */
export const promoteOperands = (caller: string, operands: readonly TensorLike[], promotion?: Promotion): Tensor[] =>
  checkBroadcast(caller, promote(caller, operands, promotion));

export const toFloat = (caller: string, x: TensorLike): Tensor => promote(caller, [x], "float")[0];

/** Converts `x` to bool: true where it is not zero. */
export const toBool = (caller: string, x: TensorLike): Tensor => cast(toTensor(caller, x), "bool");

/** Converts bool to int32, and leaves other dtypes alone. */
export const boolToInt32 = (x: Tensor): Tensor => (x.dtype === "bool" ? cast(x, "int32") : x);

export function checkKind(caller: string, x: Tensor, accepted: readonly DTypeKind[]): Tensor {
  if (accepted.includes(DTYPES[x.dtype].kind)) return x;
  return fail("dtype-mismatch", `${caller} is not defined for ${x.dtype}. Convert its operands with astype.`);
}

/** Throws on complex64, for functions that need an order. */
export const checkReal = (caller: string, x: Tensor): Tensor =>
  checkKind(caller, x, ["bool", "signed", "unsigned", "float"]);

/**
 * Converts `value` to `dtype`, to be stored in a tensor of that dtype. Throws if the conversion could lose information.
 */
export function castForStore(caller: string, value: TensorLike, dtype: DType): Tensor {
  if (value instanceof Tensor || isTypedArray(value)) {
    const like = toTensor(caller, 0, dtype);
    if (resultType(caller, [like, value]) !== dtype) {
      const own = toTensor(caller, value).dtype;
      fail("dtype-mismatch", `${caller} cannot put ${own} values in a tensor of ${dtype}. Convert them with astype.`);
    }
  }
  return toTensor(caller, value, dtype);
}

/** Like `castForStore`, for a value that must be a scalar. */
export function toScalar(caller: string, what: string, value: TensorLike, dtype: DType): Tensor {
  const scalar = castForStore(caller, value, dtype);
  if (scalar.ndim === 0) return scalar;
  return fail("shape-mismatch", `The ${what} of ${caller} must be a scalar, but got ${formatShape(scalar.shape)}.`);
}
