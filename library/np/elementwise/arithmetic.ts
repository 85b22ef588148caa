import { DTYPES, isFloat } from "../../../compiler/ir/dtype.ts";
import { ARITHMETIC } from "../../../compiler/ops/rules/operands.ts";
import { resultType, toTensor, tracedNumber } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { aligned, checkKind, numeric, op, toFloat } from "../../primitives/pointwise.ts";
import { combine } from "../../primitives/reduce.ts";
import { wholePower } from "./whole-power.ts";

/** `x + y`; of two bools, whether either holds. */
export function add(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned("np.add", [x, y]);
  return combine("sum", a, b);
}

/** `x - y`. */
export function subtract(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned("np.subtract", [x, y]);
  return op("sub", checkKind("np.subtract", a, ARITHMETIC), b);
}

/** `x * y`; of two bools, whether both hold. */
export function multiply(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned("np.multiply", [x, y]);
  return combine("prod", a, b);
}

/** `x / y`, as floats. */
export const divide = (x: TensorLike, y: TensorLike): Tensor => op("div", ...aligned("np.divide", [x, y], "float"));

/** The same as `divide`. */
export const trueDivide = (x: TensorLike, y: TensorLike): Tensor =>
  op("div", ...aligned("np.trueDivide", [x, y], "float"));

/** Where truncating division, which left `rest`, rounded up. */
const roundedUp = (rest: Tensor, divisor: Tensor): Tensor =>
  op("and", op("ne", rest, 0), op("ne", op("lt", rest, 0), op("lt", divisor, 0)));

/** The exponent of `divisor`, if that is a power of two by which the signed integers `x` can be divided with a shift. */
function shiftFor(x: Tensor, divisor: TensorLike): number | undefined {
  const { kind, highest } = DTYPES[x.dtype];
  if (kind !== "signed" || typeof divisor !== "number" || divisor < 1 || divisor >= highest) return undefined;
  const bits = Math.round(Math.log2(divisor));
  return bits < 31 && 2 ** bits === divisor ? bits : undefined;
}

/** `x / y`, rounded down. */
export function floorDivide(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned("np.floorDivide", [x, y]).map(numeric);
  if (DTYPES[a.dtype].kind === "unsigned") return op("div", a, b);
  const shift = shiftFor(a, y);
  if (shift !== undefined) return op("shift_right_arithmetic", a, shift);
  const rest = op("rem", a, b);
  const lowered = (quotient: Tensor): Tensor => op("select", roundedUp(rest, b), op("sub", quotient, 1), quotient);
  // As in JAX, a divisor of 0 differs in sign from any other dividend, which so gives -2.
  if (!isFloat(a.dtype))
    return op("sub", lowered(op("div", a, b)), op("and", op("eq", b, 0), op("gt", a, 0)).astype(a.dtype));
  // Flooring a / b would be wrong where that quotient rounds up to a whole number.
  const multiple = op("round", op("div", op("sub", a, rest), b));
  return op("select", op("eq", b, 0), op("round", op("div", a, b)), lowered(multiple));
}

/** The remainder of truncating division. An integer leaves nothing when divided by zero. */
const truncatedRest = (a: Tensor, b: Tensor): Tensor =>
  op("rem", a, isFloat(b.dtype) ? b : op("select", op("eq", b, 0), 1, b));

function flooredRest(caller: string, x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned(caller, [x, y]).map(numeric);
  const shift = shiftFor(a, y);
  if (shift !== undefined) return op("and", a, 2 ** shift - 1);
  const rest = truncatedRest(a, b);
  return DTYPES[a.dtype].kind === "unsigned" ? rest : op("select", roundedUp(rest, b), op("add", rest, b), rest);
}

/** What `floorDivide` leaves over. It has the sign of `y`. */
export const remainder = (x: TensorLike, y: TensorLike): Tensor => flooredRest("np.remainder", x, y);

/** The same as `remainder`. */
export const mod = (x: TensorLike, y: TensorLike): Tensor => flooredRest("np.mod", x, y);

/** `floorDivide` and `remainder`, as a pair. */
export function divmod(x: TensorLike, y: TensorLike): [Tensor, Tensor] {
  const [a, b] = aligned("np.divmod", [x, y]);
  return [floorDivide(a, b), flooredRest("np.divmod", a, b)];
}

/** JavaScript's `x % y`, which has the sign of `x`. */
export function fmod(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = aligned("np.fmod", [x, y]).map(numeric);
  return truncatedRest(a, b);
}

/** `x ** y`. A constant whole `y` is done by multiplying. */
export function power(x: TensorLike, y: TensorLike): Tensor {
  if (Number.isSafeInteger(y)) return wholePower("np.power", numeric(toTensor("np.power", x)), y as number);
  const [base, exponent] = aligned("np.power", [x, y]).map(numeric);
  const mayBeInteger = typeof y !== "number" && (tracedNumber(y) || !isFloat(resultType("np.power", [y], "integer")));
  if (!isFloat(base.dtype) || !mayBeInteger) return op("pow", base, exponent);
  // To an integer power `x ** 0` is a constant, but the general derivative, `y * x ** (y - 1)`, is NaN at 0.
  return op("pow", op("select", op("and", op("eq", base, 0), op("eq", exponent, 0)), 1, base), exponent);
}

/** `-x`. */
export const negative = (x: TensorLike): Tensor =>
  op("neg", checkKind("np.negative", toTensor("np.negative", x), ARITHMETIC));

/** The absolute value. */
export function abs(x: TensorLike): Tensor {
  const a = toTensor("np.abs", x);
  return DTYPES[a.dtype].lowest === 0 ? a : op("abs", a);
}

/** -1, 0 or 1; NaN stays NaN. */
export const sign = (x: TensorLike): Tensor => op("sign", checkKind("np.sign", toTensor("np.sign", x), ARITHMETIC));

/** `x * x`. */
export const square = (x: TensorLike): Tensor => wholePower("np.square", numeric(toTensor("np.square", x)), 2);

/** `1 / x`, as floats. */
export const reciprocal = (x: TensorLike): Tensor => op("div", 1, toFloat("np.reciprocal", x));

/** The greater of `x` and `y`, or NaN if either is. */
export const maximum = (x: TensorLike, y: TensorLike): Tensor => op("max", ...aligned("np.maximum", [x, y]));

/** The lesser of `x` and `y`, or NaN if either is. */
export const minimum = (x: TensorLike, y: TensorLike): Tensor => op("min", ...aligned("np.minimum", [x, y]));
