import { apply } from "../core/dispatch.ts";
import { cast } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { associativeScan } from "../lax/associative-scan.ts";
import { fromParts, partsOf } from "./complex-arithmetic.ts";
import { combine, inWorkingDType, type ReductionKind } from "./reduce.ts";

/** Returns the running `reduction` along `axis`, in the dtype of `x`. */
export function cumulate(reduction: ReductionKind, x: Tensor, axis: number): Tensor {
  if (x.dtype === "bool") {
    const extreme = reduction === "sum" || reduction === "max" ? "max" : "min";
    return cast(cumulate(extreme, cast(x, "int32"), axis), "bool");
  }
  if (x.dtype !== "complex64") return inWorkingDType(x, (wide) => apply(`cum${reduction}`, [wide], { axis }));
  if (reduction !== "sum") return associativeScan((p, q) => combine(reduction, p, q), x, { axis });
  const [re, im] = partsOf(x);
  return fromParts([cumulate("sum", re, axis), cumulate("sum", im, axis)]);
}
