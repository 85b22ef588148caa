import { DTYPES } from "../../compiler/ir/dtype.ts";
import { op } from "../core/pointwise.ts";
import type { Tensor } from "../core/tensor.ts";

/** Whether values of this tensor's dtype can be NaN. */
export const mayBeNaN = ({ dtype }: Tensor): boolean => !["bool", "signed", "unsigned"].includes(DTYPES[dtype].kind);

export const replacingNaN = (x: Tensor, value: number): Tensor =>
  mayBeNaN(x) ? op("select", op("is_nan", x), value, x) : x;
