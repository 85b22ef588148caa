import { DTYPES, type DType, isFloat } from "../../../ir/dtype.ts";
import type { Value } from "../../../ir/graph.ts";
import type { ExprBuilder } from "../../../loops/builder.ts";
import { DTYPE_OF, type Expr } from "../../../loops/expr.ts";
import { floatPower } from "../../../loops/small-powers.ts";
import type { Emitter } from "../../emitter.ts";
import { byParts } from "../../primitive.ts";
import { binary, unary } from "../../rules/elementwise.ts";
import { ANY, NUMBERS } from "../../rules/operands.ts";
import { INT64_REDUCERS } from "../../rules/reducers.ts";

const wrapIfInteger = (k: ExprBuilder, x: Expr, dtype: DType): Expr => (isFloat(dtype) ? x : k.wrap(x, dtype));

export const neg = unary("neg", {
  nonFinite: "keeps",
  complex: byParts,
  accepts: NUMBERS,
  evaluate: (x) => -x,
  jvp: (b, { tangent }) => b.neg(tangent),
  transpose: (b, cotangent) => b.neg(cotangent),
  lower: (k, x, dtype) => wrapIfInteger(k, k.unary("neg", x), dtype),
});

export const abs = unary("abs", {
  nonFinite: "keeps",
  accepts: NUMBERS,
  evaluate: Math.abs,
  evaluateInt64: (x) => (x < 0n ? -x : x),
  jvp: (b, { x, tangent }) => b.select(b.op("ge", [x, 0]), tangent, b.neg(tangent)),
  lower: (k, x, dtype) => (x.type === "u32" ? x : wrapIfInteger(k, k.unary("abs", x), dtype)),
});

export const sign = unary("sign", {
  nonFinite: "absorbs",
  accepts: NUMBERS,
  evaluate: Math.sign,
  evaluateInt64: (x) => BigInt(Math.sign(Number(x))),
  jvp: null,
  lower: (k, x) => k.select(k.compare("gt", x, 0), 1, k.select(k.compare("lt", x, 0), -1, x)),
});

export const floor = unary("floor", {
  nonFinite: "absorbs",
  evaluate: Math.floor,
  jvp: null,
  lower: (k, x) => k.unary("floor", x),
});
export const ceil = unary("ceil", {
  nonFinite: "absorbs",
  evaluate: Math.ceil,
  jvp: null,
  lower: (k, x) => k.unary("ceil", x),
});
export const trunc = unary("trunc", {
  nonFinite: "absorbs",
  evaluate: Math.trunc,
  jvp: null,
  lower: (k, x) => k.unary("trunc", x),
});

/** Rounds halves to even. */
export const round = unary("round", {
  nonFinite: "absorbs",
  evaluate: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  jvp: null,
  lower: (k, x) => k.unary("nearest", x),
});

export const add = binary("add", {
  complex: byParts,
  accepts: NUMBERS,
  evaluate: (x, y) => x + y,
  jvp: [(_, { tangent }) => tangent, (_, { tangent }) => tangent],
  transpose: (_, { cotangent }) => [cotangent, cotangent],
  lower: (k, x, y, dtype) => wrapIfInteger(k, k.add(x, y), dtype),
});

export const sub = binary("sub", {
  complex: byParts,
  accepts: NUMBERS,
  evaluate: (x, y) => x - y,
  jvp: [(_, { tangent }) => tangent, (b, { tangent }) => b.neg(tangent)],
  transpose: (b, { cotangent }) => [cotangent, b.neg(cotangent)],
  lower: (k, x, y, dtype) => wrapIfInteger(k, k.sub(x, y), dtype),
});

export const mul = binary("mul", {
  accepts: NUMBERS,
  evaluate: (x, y) => x * y,
  evaluateInteger: Math.imul,
  jvp: [(b, { y, tangent }) => b.mul(tangent, y), (b, { x, tangent }) => b.mul(x, tangent)],
  transpose: (b, { inputs: [x, y], cotangent }) => [y && b.mul(cotangent, y), x && b.mul(x, cotangent)],
  lower: (k, x, y, dtype) => wrapIfInteger(k, k.mul(x, y), dtype),
});

/** Integer division that never traps, with XLA's results: `x / 0` is `ifZero`, and `INT_MIN / -1` wraps. */
function integerDivision(k: ExprBuilder, op: "div" | "rem", x: Expr, y: Expr, ifZero: Expr | number): Expr {
  if (y.op === "constant" && y.value > 0) return k.binary(op, x, y);
  const zero = k.compare("eq", y, 0);
  const overflow = k.and(k.compare("eq", x, DTYPES[DTYPE_OF[x.type]].lowest), k.compare("eq", y, -1));
  const divisor = k.select(x.type !== "u32" ? k.or(zero, overflow) : zero, 1, y);
  return k.select(zero, ifZero, k.binary(op, x, divisor));
}

/** Integers are truncated towards zero. */
export const div = binary("div", {
  accepts: NUMBERS,
  evaluate: (x, y) => x / y,
  evaluateInteger: (x, y) => (y === 0 ? -1 : Math.trunc(x / y)),
  evaluateInt64: (x, y) => (y === 0n ? -1n : x / y),
  jvp: [
    (b, { y, tangent }) => b.div(tangent, y),
    (b, { y, output, tangent }) => b.mul(tangent, b.neg(b.div(output, y))),
  ],
  transpose: (b, { inputs: [, y], cotangent }) => [y && b.div(cotangent, y), undefined],
  lower: (k, x, y, dtype) => (isFloat(dtype) ? k.div(x, y) : k.wrap(integerDivision(k, "div", x, y, -1), dtype)),
});

/** The result has the sign of the dividend. */
export const rem = binary("rem", {
  accepts: NUMBERS,
  evaluate: (x, y) => x % y,
  evaluateInteger: (x, y) => (y === 0 ? x : x % y),
  evaluateInt64: (x, y) => (y === 0n ? x : x % y),
  jvp: [(_, { tangent }) => tangent, (b, { x, y, tangent }) => b.mul(tangent, b.neg(b.op("trunc", [b.div(x, y)])))],
  lower: (k, x, y, dtype) => (isFloat(dtype) ? k.call("fmod", x, y) : integerDivision(k, "rem", x, y, x)),
});

/**
 * The derivative of a min or max with respect to the operand `chosen`: 1 where it wins, 1/2 at a tie, and otherwise 0.
 */
function tangentShare(b: Emitter, chosen: Value, other: Value, output: Value): Value {
  const whenChosen = b.select(b.eq(other, output), 0.5, b.scalar(1, output.type.dtype));
  return b.select(b.eq(chosen, output), whenChosen, 0);
}

const minOrMax = (name: "min" | "max") =>
  binary(name, {
    nonFinite: "absorbs",
    accepts: ANY,
    evaluate: (x, y) => Math[name](x, y),
    evaluateInt64: INT64_REDUCERS[name],
    jvp: [
      (b, { x, y, output, tangent }) => b.mul(tangent, tangentShare(b, x, y, output)),
      (b, { x, y, output, tangent }) => b.mul(tangent, tangentShare(b, y, x, output)),
    ],
    lower: (k, x, y) => {
      const logical = name === "min" ? "and" : "or";
      return k.binary(x.type === "bool" ? logical : name, x, y);
    },
  });

export const min = minOrMax("min");
export const max = minOrMax("max");

/** A negative power truncates, so it is 0 unless `x` is ±1. */
function int64Power(x: bigint, y: bigint): bigint {
  if (y < 0n && x !== 1n && x !== -1n) return 0n;
  const bits = [...(y < 0n ? -y : y).toString(2)];
  return bits.reduce((power, bit) => BigInt.asIntN(64, power * power * (+bit ? x : 1n)), 1n);
}

/** `x` to the power of the integer `y`, by squaring. A negative power truncates, so it is 0 unless `x` is ±1. */
function integerPower(k: ExprBuilder, x: Expr, y: Expr): Expr {
  let power = k.constant(x.type, 1);
  let square = x;
  for (let bit = 0; bit < DTYPES[DTYPE_OF[x.type]].bits; bit++) {
    power = k.select(k.compare("ne", k.and(k.shr(y, bit), 1), 0), k.mul(power, square), power);
    square = k.mul(square, square);
  }
  if (x.type === "u32") return power;
  return k.select(k.and(k.compare("lt", y, 0), k.compare("ne", k.unary("abs", x), 1)), 0, power);
}

export const pow = binary("pow", {
  accepts: NUMBERS,
  // In JavaScript 1 ** NaN and (±1) ** Infinity are NaN. In C, which this follows, they are 1.
  evaluate: (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y),
  evaluateInt64: int64Power,
  evaluateInteger: (x, y) => {
    if (y < 0 && Math.abs(x) !== 1) return 0;
    const bits = [...Math.abs(y).toString(2)];
    return bits.reduce((power, bit) => Math.imul(Math.imul(power, power), +bit ? x : 1), 1);
  },
  jvp: [
    (b, { x, y, tangent }) => {
      // x⁰ is constant, so its slope is 0 at x = 0 too, where the formula would give 0 · ∞.
      const base = b.select(b.op("and", [b.eq(x, 0), b.eq(y, 0)]), 1, x);
      return b.mul(tangent, b.mul(y, b.op("pow", [base, b.sub(y, 1)])));
    },
    (b, { x, output, tangent }) => b.mul(tangent, b.mul(b.op("log", [b.select(b.eq(x, 0), 1, x)]), output)),
  ],
  lower: (k, x, y, dtype) => (isFloat(dtype) ? floatPower(k, x, y) : k.wrap(integerPower(k, x, y), dtype)),
});
