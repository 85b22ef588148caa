import { expectingNaN } from "../../../compiler/ir/location.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { formula } from "../../primitives/formula.ts";
import { op, promoteOperands, toFloat } from "../../primitives/pointwise.ts";
import { toWorkingDType } from "../../primitives/reduce.ts";

/** Returns the square root. */
export const sqrt = (x: TensorLike): Tensor => op("sqrt", toFloat("np.sqrt", x));

/** Returns e to the power `x`. */
export const exp = (x: TensorLike): Tensor => op("exp", toFloat("np.exp", x));

/** Returns `exp(x) - 1`, accurate near zero. */
export const expm1 = (x: TensorLike): Tensor => op("expm1", toFloat("np.expm1", x));

/** Returns the natural logarithm. */
export const log = (x: TensorLike): Tensor => op("log", toFloat("np.log", x));

/** Returns `log(1 + x)`, accurate near zero. */
export const log1p = (x: TensorLike): Tensor => op("log1p", toFloat("np.log1p", x));

/** Returns the logarithm to base 2. */
export const log2 = (x: TensorLike): Tensor => op("div", op("log", toFloat("np.log2", x)), Math.LN2);

/** Returns the logarithm to base 10. */
export const log10 = (x: TensorLike): Tensor => op("div", op("log", toFloat("np.log10", x)), Math.LN10);

/** Returns the sine of an angle in radians. */
export const sin = (x: TensorLike): Tensor => op("sin", toFloat("np.sin", x));

/** Returns the cosine of an angle in radians. */
export const cos = (x: TensorLike): Tensor => op("cos", toFloat("np.cos", x));

/** Returns the tangent of an angle in radians. */
export function tan(x: TensorLike): Tensor {
  const angle = toFloat("np.tan", x);
  return op("div", op("sin", angle), op("cos", angle));
}

/** Returns the hyperbolic tangent. */
export const tanh = (x: TensorLike): Tensor => op("tanh", toFloat("np.tanh", x));

/** Returns `log(exp(x) + exp(y))`, without overflow. */
export function logaddexp(x: TensorLike, y: TensorLike): Tensor {
  const given = promoteOperands("np.logaddexp", [x, y], "float");
  const [a, b] = given.map(toWorkingDType);
  // One comparison selects both, so that the derivative is right at a tie. The derivatives of max and abs would
  // disagree there.
  const ordered = op("ge", a, b);
  const high = op("select", ordered, a, b);
  const low = op("select", ordered, b, a);
  const gap = expectingNaN(() => op("sub", low, high));
  const sameInfinity = op("and", op("eq", a, b), op("is_nan", gap));
  const sum = op("add", high, op("log1p", op("exp", op("select", sameInfinity, 0, gap))));
  // The select makes the derivative 0 where both exponentials are zero, as in logsumexp.
  return cast(op("select", op("eq", sum, -Infinity), -Infinity, sum), given[0].dtype);
}

/** Returns 2 to the power `x`. */
export const exp2 = (x: TensorLike): Tensor => formula("np.exp2", "exp2", x);

/** Returns the real cube root. */
export const cbrt = (x: TensorLike): Tensor => formula("np.cbrt", "cbrt", x);
