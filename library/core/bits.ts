import type { DType } from "../../compiler/ir/dtype.ts";
import { apply } from "./dispatch.ts";
import type { Tensor } from "./tensor.ts";

/** The bits of `x` as another dtype of the same width. */
export const bitcast = (x: Tensor, dtype: DType): Tensor => (x.dtype === dtype ? x : apply("bitcast", [x], { dtype }));
