import { DTYPES, type DType, isFloat, isHalf, isInteger } from "../../../../compiler/ir/dtype.ts";
import { INT64_MAX } from "../../../../compiler/ir/elements.ts";
import type { OnnxBuilder, WireLike } from "../builder.ts";
import { isFloating, type Wire } from "../wires.ts";
import { narrowTo, numeric, type Rule, type Rules, same, withNarrowing } from "./rule.ts";

/** The lesser or the greater of `x` and `y`; NaN if either is. */
export function extreme(b: OnnxBuilder, opType: "Min" | "Max", x: Wire, y: Wire): Wire {
  if (x.dtype === "bool") return b.op(opType === "Min" ? "And" : "Or", [x, y]);
  // Some builds of ONNX Runtime compare only a half of each int64 in Min and Max.
  if (x.dtype === "int64") return b.where(opType === "Min" ? b.lt(x, y) : b.lt(y, x), x, y);
  return b.op(opType, [x, y]);
}

export const clamp = (b: OnnxBuilder, x: Wire, low: WireLike, high: WireLike): Wire =>
  b.op("Max", [b.op("Min", [x, high]), low]);

/** Integer division, where `x / 0` is -1. It avoids the two cases that trap in hardware: `x / 0` and `MIN / -1`. */
function quotient(b: OnnxBuilder, x: Wire, y: Wire): Wire {
  const byZero = b.eq(y, 0);
  const byMinusOne = b.eq(y, -1);
  const usual = b.div(x, b.where(b.op("Or", [byZero, byMinusOne]), 1, y));
  return b.where(byZero, -1, b.where(byMinusOne, b.op("Neg", [usual]), usual));
}

/** Exponentiation by squaring, since ONNX's Pow computes in floats. A negative power is 0 unless `x` is ±1. */
function integerPower(b: OnnxBuilder, x: Wire, y: Wire, dtype: DType): Wire {
  let power = b.scalar(1, x.dtype);
  let square = x;
  for (let bit = 0; bit < DTYPES[dtype].bits; bit++) {
    const isClear = b.eq(b.op("BitwiseAnd", [y, BigInt.asIntN(64, 1n << BigInt(bit))]), 0);
    if (bit > 0) square = b.mul(square, square);
    power = b.mul(power, b.where(isClear, 1, square));
  }
  return b.where(b.op("Or", [b.lt(-1, y), b.eq(b.op("Abs", [x]), 1)]), power, 0);
}

/** Truncates, saturates, and converts NaN to 0. ONNX's Cast leaves the last two undefined. */
function floatToInteger(b: OnnxBuilder, x: Wire, dtype: DType): Wire {
  const { lowest, highest } = DTYPES[dtype];
  const wide = b.cast(x, "float64");
  const whole = b.cast(clamp(b, wide, lowest, Math.min(highest, 2 ** 63 - 1024)), "int64");
  const saturated = dtype === "int64" ? b.where(b.lt(wide, 2 ** 63), whole, INT64_MAX) : whole;
  // The Where comes last so that ONNX Runtime cannot merge the cast with a following one that should wrap around.
  return b.where(b.op("IsNaN", [wide]), 0, saturated);
}

const convert: Rule = (b, [x], { dtype, types: [from] }) => {
  if (dtype === "bool") return x.dtype === "bool" ? x : b.op("Not", [b.eq(x, 0)]);
  if (isFloat(from.dtype) && isInteger(dtype)) return narrowTo(b, floatToInteger(b, x, dtype), dtype);
  return narrowTo(b, isHalf(dtype) ? b.cast(x, "float32") : x, dtype);
};

const comparison =
  (opType: string): Rule =>
  (b, [x, y]) =>
    b.op(opType, [numeric(b, x), numeric(b, y)]);

const logic =
  (name: string): Rule =>
  (b, inputs) =>
    b.op(inputs[0].dtype === "bool" ? name : `Bitwise${name}`, inputs);

export const ARITHMETIC: Rules = {
  ...withNarrowing({
    neg: same("Neg"),
    abs: same("Abs"),
    add: same("Add"),
    sub: same("Sub"),
    mul: same("Mul"),
    div: (b, [x, y]) => (isFloating(x) ? b.div(x, y) : quotient(b, x, y)),
    pow: (b, [x, y], { dtype }) => (isFloating(x) ? b.op("Pow", [x, y]) : integerPower(b, x, y, dtype)),
    not: logic("Not"),
  }),
  rem: (b, [x, y]) => (isFloating(x) ? b.op("Mod", [x, y], { fmod: 1 }) : b.sub(x, b.mul(quotient(b, x, y), y))),
  sign: (b, [x]) => b.where(b.lt(0, x), 1, b.where(b.lt(x, 0), -1, x)),
  floor: same("Floor"),
  ceil: same("Ceil"),
  round: same("Round"),
  trunc: (b, [x]) => b.where(b.lt(0, x), b.op("Floor", [x]), b.op("Ceil", [x])),
  min: (b, [x, y]) => extreme(b, "Min", x, y),
  max: (b, [x, y]) => extreme(b, "Max", x, y),
  eq: same("Equal"),
  ne: (b, [x, y]) => b.op("Not", [b.eq(x, y)]),
  lt: comparison("Less"),
  le: comparison("LessOrEqual"),
  gt: comparison("Greater"),
  ge: comparison("GreaterOrEqual"),
  is_nan: same("IsNaN"),
  is_finite: (b, [x]) => b.lt(b.op("Abs", [x]), Infinity),
  and: logic("And"),
  or: logic("Or"),
  xor: logic("Xor"),
  select: (b, [condition, x, y]) => b.cast(b.where(condition, numeric(b, x), numeric(b, y)), x.dtype),
  convert,
};
