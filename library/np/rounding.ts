import { isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { checkInteger, checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { op, toFloat } from "../core/pointwise.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";

function rounded(kind: string, x: TensorLike): Tensor {
  const a = toTensor(`np.${kind}`, x);
  return isFloat(a.dtype) ? op(kind, a) : a;
}

/** Rounds down. Integers stay as they are. */
export const floor = (x: TensorLike): Tensor => rounded("floor", x);

/** Rounds up. Integers stay as they are. */
export const ceil = (x: TensorLike): Tensor => rounded("ceil", x);

/** Rounds towards zero. Integers stay as they are. */
export const trunc = (x: TensorLike): Tensor => rounded("trunc", x);

/** The nearest whole number, as a float. Halves go to the even neighbour. */
export const rint = (x: TensorLike): Tensor => op("round", toFloat("np.rint", x));

export interface RoundOptions {
  /** How many decimal places to keep. The default is 0. */
  readonly decimals?: number;
}

/** Rounds to the nearest, and halves to the even neighbour. Integers stay as they are. */
export function round(x: TensorLike, options?: RoundOptions): Tensor {
  const { decimals = 0 } = checkOptions("np.round", options, ["decimals"]);
  if (checkInteger("np.round", "decimals", decimals) === 0) return rounded("round", x);
  const a = toTensor("np.round", x);
  if (isFloat(a.dtype)) return op("div", op("round", op("mul", a, 10 ** decimals)), 10 ** decimals);
  return decimals > 0 ? a : fail("unsupported", `np.round cannot round ${a.dtype} to ${decimals} decimals.`);
}
