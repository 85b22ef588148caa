import { DTYPES, isFloat } from "../../../compiler/ir/dtype.ts";
import { ARITHMETIC } from "../../../compiler/ops/rules/operands.ts";
import { resultType, toTensor, tracedNumber } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { boolToInt32, checkKind, op, promoteOperands, toFloat } from "../../primitives/pointwise.ts";
import { combine } from "../../primitives/reduce.ts";
import { powerBySquaring } from "./whole-power.ts";

/** Returns `x + y`. For bools, this is logical or. */
export function add(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.add", [x, y]);
  return combine("sum", a, b);
}

/** Returns `x - y`. */
export function subtract(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.subtract", [x, y]);
  return op("sub", checkKind("np.subtract", a, ARITHMETIC), b);
}

/** Returns `x * y`. For bools, this is logical and. */
export function multiply(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.multiply", [x, y]);
  return combine("prod", a, b);
}

/** Returns `x / y`, as floats. */
export const divide = (x: TensorLike, y: TensorLike): Tensor =>
  op("div", ...promoteOperands("np.divide", [x, y], "float"));

/** An alias of `divide`. */
export const trueDivide = (x: TensorLike, y: TensorLike): Tensor =>
  op("div", ...promoteOperands("np.trueDivide", [x, y], "float"));

/** Returns where a truncating division with the remainder `rest` rounded up, which is where the signs differ. */
const roundedUp = (rest: Tensor, divisor: Tensor): Tensor =>
  op("and", op("ne", rest, 0), op("ne", op("lt", rest, 0), op("lt", divisor, 0)));

/** Returns log2 of `divisor`, if it is a power of two and `x` is a signed integer, so that a shift can divide. */
function shiftFor(x: Tensor, divisor: TensorLike): number | undefined {
  const { kind, highest } = DTYPES[x.dtype];
  if (kind !== "signed" || typeof divisor !== "number" || divisor < 1 || divisor >= highest) return undefined;
  const bits = Math.round(Math.log2(divisor));
  return bits < 31 && 2 ** bits === divisor ? bits : undefined;
}

/** Returns `x / y`, rounded down. */
export function floorDivide(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.floorDivide", [x, y]).map(boolToInt32);
  if (DTYPES[a.dtype].kind === "unsigned") return op("div", a, b);
  const shift = shiftFor(a, y);
  if (shift !== undefined) return op("shift_right_arithmetic", a, shift);
  const rest = op("rem", a, b);
  const lowered = (quotient: Tensor): Tensor => op("select", roundedUp(rest, b), op("sub", quotient, 1), quotient);
  // As in JAX, a divisor of 0 counts as having the opposite sign of any non-zero dividend, so the result is -2.
  if (!isFloat(a.dtype))
    return op("sub", lowered(op("div", a, b)), op("and", op("eq", b, 0), op("gt", a, 0)).astype(a.dtype));
  // Flooring a / b would be wrong where that quotient rounds up to a whole number.
  const multiple = op("round", op("div", op("sub", a, rest), b));
  return op("select", op("eq", b, 0), op("round", op("div", a, b)), lowered(multiple));
}

/** Returns the remainder of truncating division. For integers, a divisor of 0 gives 0. */
const truncatedRemainder = (a: Tensor, b: Tensor): Tensor =>
  op("rem", a, isFloat(b.dtype) ? b : op("select", op("eq", b, 0), 1, b));

function flooredRemainder(caller: string, x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands(caller, [x, y]).map(boolToInt32);
  const shift = shiftFor(a, y);
  if (shift !== undefined) return op("and", a, 2 ** shift - 1);
  const rest = truncatedRemainder(a, b);
  return DTYPES[a.dtype].kind === "unsigned" ? rest : op("select", roundedUp(rest, b), op("add", rest, b), rest);
}

/** Returns the remainder of `floorDivide`, which has the sign of `y`. */
export const remainder = (x: TensorLike, y: TensorLike): Tensor => flooredRemainder("np.remainder", x, y);

/** An alias of `remainder`. */
export const mod = (x: TensorLike, y: TensorLike): Tensor => flooredRemainder("np.mod", x, y);

/** Returns `floorDivide` and `remainder`, as a pair. */
export function divmod(x: TensorLike, y: TensorLike): [Tensor, Tensor] {
  const [a, b] = promoteOperands("np.divmod", [x, y]);
  return [floorDivide(a, b), flooredRemainder("np.divmod", a, b)];
}

/** Returns JavaScript's `x % y`, which has the sign of `x`. */
export function fmod(x: TensorLike, y: TensorLike): Tensor {
  const [a, b] = promoteOperands("np.fmod", [x, y]).map(boolToInt32);
  return truncatedRemainder(a, b);
}

/** Returns `x ** y`. A constant integer `y` is computed by repeated multiplication. */
export function power(x: TensorLike, y: TensorLike): Tensor {
  if (Number.isSafeInteger(y)) return powerBySquaring("np.power", boolToInt32(toTensor("np.power", x)), y as number);
  const [base, exponent] = promoteOperands("np.power", [x, y]).map(boolToInt32);
  const mayBeInteger = typeof y !== "number" && (tracedNumber(y) || !isFloat(resultType("np.power", [y], "integer")));
  if (!isFloat(base.dtype) || !mayBeInteger) return op("pow", base, exponent);
  // With an integer exponent `x ** 0` is a constant, but the general derivative, `y * x ** (y - 1)`, is NaN at 0.
  return op("pow", op("select", op("and", op("eq", base, 0), op("eq", exponent, 0)), 1, base), exponent);
}

/** Returns `-x`. */
export const negative = (x: TensorLike): Tensor =>
  op("neg", checkKind("np.negative", toTensor("np.negative", x), ARITHMETIC));

/** Returns the absolute value. */
export function abs(x: TensorLike): Tensor {
  const a = toTensor("np.abs", x);
  return DTYPES[a.dtype].lowest === 0 ? a : op("abs", a);
}

/** Returns the sign of each element: -1, 0 or 1. NaN stays NaN. */
export const sign = (x: TensorLike): Tensor => op("sign", checkKind("np.sign", toTensor("np.sign", x), ARITHMETIC));

/** Returns `x * x`. */
export const square = (x: TensorLike): Tensor => powerBySquaring("np.square", boolToInt32(toTensor("np.square", x)), 2);

/** Returns `1 / x`, as floats. */
export const reciprocal = (x: TensorLike): Tensor => op("div", 1, toFloat("np.reciprocal", x));

/** Returns the greater of `x` and `y`, or NaN if either is. */
export const maximum = (x: TensorLike, y: TensorLike): Tensor => op("max", ...promoteOperands("np.maximum", [x, y]));

/** Returns the lesser of `x` and `y`, or NaN if either is. */
export const minimum = (x: TensorLike, y: TensorLike): Tensor => op("min", ...promoteOperands("np.minimum", [x, y]));
