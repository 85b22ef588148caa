import type { DType } from "../../../compiler/ir/dtype.ts";
import { checkChoice, checkDType, checkList } from "../../core/arguments.ts";
import { cast, promote, promoteTypes } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";

const PRECISIONS = ["default", "high", "highest", "fastest", "bfloat16", "tensorfloat32", "float32"] as const;

/** The least precision that a product may be computed in. */
export type Precision = (typeof PRECISIONS)[number];

export interface ProductOptions {
  /** For both operands, or for each. Every target gives the full precision of the dtype, whichever is asked for. */
  readonly precision?: Precision | readonly Precision[] | null;
  /** The dtype of the result, in which the sums are taken if it is the wider. The default is that of the operands. */
  readonly preferredElementType?: DType | null;
}

export const PRODUCT_OPTIONS = ["precision", "preferredElementType"] as const;

/** Calls `multiply` with `operands` in the dtype to sum in, and gives its result the dtype that was asked for. */
export function inProductType(
  caller: string,
  operands: readonly TensorLike[],
  { precision, preferredElementType }: ProductOptions,
  multiply: (...factors: Tensor[]) => Tensor,
): Tensor {
  const levels = Array.isArray(precision) ? checkList(caller, "precision", precision, 2) : [precision ?? "default"];
  for (const level of levels) checkChoice(caller, "precision", level, PRECISIONS);
  const factors = promote(caller, operands);
  if (preferredElementType === undefined || preferredElementType === null) return multiply(...factors);
  const wanted = checkDType(caller, preferredElementType);
  const wide = promoteTypes(factors[0].dtype, wanted);
  return cast(multiply(...factors.map((factor) => cast(factor, wide))), wanted);
}
