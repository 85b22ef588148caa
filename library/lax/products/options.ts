import type { DType } from "../../../compiler/ir/dtype.ts";
import { checkChoice, checkDType, checkList } from "../../core/arguments.ts";
import { cast, promote, promoteTypes } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";

const PRECISIONS = ["default", "high", "highest", "fastest", "bfloat16", "tensorfloat32", "float32"] as const;

/** The minimum precision in which a product may be computed. */
export type Precision = (typeof PRECISIONS)[number];

export interface ProductOptions {
  /**
   * The precision of both operands, or of each. It has no effect: every target uses the full precision of the dtype.
   */
  readonly precision?: Precision | readonly Precision[] | null;
  /**
   * The dtype of the result. If it is wider than the operands, the sums are taken in it too. The default is the
   * operands' dtype.
   */
  readonly preferredElementType?: DType | null;
}

export const PRODUCT_OPTIONS = ["precision", "preferredElementType"] as const;

/** Calls `multiply` with `operands` in the accumulation dtype, and converts its result to `preferredElementType`. */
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
  const resultDType = checkDType(caller, preferredElementType);
  const wide = promoteTypes(factors[0].dtype, resultDType);
  return cast(multiply(...factors.map((factor) => cast(factor, wide))), resultDType);
}
