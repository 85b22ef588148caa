import { DTYPES, isFloat, isInexact, workingDType } from "../../../compiler/ir/dtype.ts";
import type { OpKind } from "../../../compiler/ir/kinds.ts";
import { INTEGERS } from "../../../compiler/ops/rules/operands.ts";
import { checkInteger, checkOptions } from "../../core/arguments.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { fromParts } from "../../primitives/complex-arithmetic.ts";
import { checkKind, filled, op, toFloat } from "../../primitives/pointwise.ts";

function rounded(kind: OpKind, x: TensorLike): Tensor {
  const a = toTensor(`np.${kind}`, x);
  return isInexact(a.dtype) ? op(kind, a) : a;
}

/** Rounds down. Integers stay as they are. */
export const floor = (x: TensorLike): Tensor => rounded("floor", x);

/** Rounds up. Integers stay as they are. */
export const ceil = (x: TensorLike): Tensor => rounded("ceil", x);

/** Rounds towards zero. Integers stay as they are. */
export const trunc = (x: TensorLike): Tensor => rounded("trunc", x);

/** Returns the nearest whole number, as a float. Halves go to the even neighbour. */
export const rint = (x: TensorLike): Tensor => round(toFloat("np.rint", x));

export interface RoundOptions {
  /** How many decimal places to keep. The default is 0, and -1 rounds to tens. */
  readonly decimals?: number;
}

/** Rounds to the nearest value. Halves go to the even neighbour. Integers keep their dtype. */
export function round(x: TensorLike, options?: RoundOptions): Tensor {
  const { decimals = 0 } = checkOptions("np.round", options, ["decimals"]);
  const a = toTensor("np.round", x);
  if (a.dtype === "complex64") return fromParts([round(op("real", a), options), round(op("imag", a), options)]);
  if (checkInteger("np.round", "decimals", decimals) === 0) return rounded("round", x);
  if (!isFloat(a.dtype)) return decimals > 0 ? a : roundInteger(checkKind("np.round", a, INTEGERS), -decimals);
  // Scale in float32, since a float16 could overflow.
  const wide = cast(a, workingDType(a.dtype));
  return cast(op("div", op("round", op("mul", wide, 10 ** decimals)), 10 ** decimals), a.dtype);
}

/** Rounds `x` to the nearest multiple of `10 ** digits`. A result that the dtype cannot hold wraps, as in NumPy. */
function roundInteger(x: Tensor, digits: number): Tensor {
  const { highest } = DTYPES[x.dtype];
  if (10 ** digits / 2 > highest) return filled(x.type.shape, 0, x.dtype);
  // Count in halves of the unit, since the unit itself may not fit the dtype.
  const half = toTensor("np.round", 5n * 10n ** BigInt(digits - 1), x.dtype);
  const halves = op("div", x, half);
  const rest = op("rem", x, half);
  const isPastHalf = op("ne", op("and", halves, 1), 0);
  const units = op("div", halves, 2);
  const roundsAwayFromZero = op("and", isPastHalf, op("or", op("ne", rest, 0), op("ne", op("and", units, 1), 0)));
  const outer = op("add", units, op("sign", x));
  return op("mul", op("mul", op("select", roundsAwayFromZero, outer, units), 2), half);
}
