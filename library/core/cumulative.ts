import { DTYPES, type DType, isFloat } from "../../compiler/ir/dtype.ts";
import { apply } from "./dispatch.ts";
import { cast } from "./operands.ts";
import type { Reduction } from "./reduce.ts";
import type { Tensor } from "./tensor.ts";

/** The dtype in which values of `dtype` are added up: 16-bit floats are widened, and rounded once at the end. */
export const workingDType = (dtype: DType): DType => (isFloat(dtype) && DTYPES[dtype].bits < 32 ? "float32" : dtype);

/** `reduction` of each prefix along `axis`, in the dtype of `x`. */
export function cumulate(reduction: Reduction, x: Tensor, axis: number): Tensor {
  if (x.dtype !== "bool") return cast(apply(`cum${reduction}`, [cast(x, workingDType(x.dtype))], { axis }), x.dtype);
  return cast(cumulate(reduction === "sum" || reduction === "max" ? "max" : "min", cast(x, "int32"), axis), "bool");
}
