import { DTYPES, type DType, isFloat } from "../../../../compiler/ir/dtype.ts";
import { threefryRounds } from "../../threefry.ts";
import type { OnnxBuilder, WireLike } from "../builder.ts";
import type { Wire } from "../wires.ts";
import { clamp } from "./arithmetic.ts";
import { narrowTo, type Rule, type Rules, withNarrowing } from "./rule.ts";

// Bit operations are done in int64, except for BitShift, which takes only unsigned dtypes.

const ones = (count: number): bigint => BigInt.asIntN(64, (1n << BigInt(count)) - 1n);
const lowBits = (b: OnnxBuilder, x: Wire, count: number): Wire => b.op("BitwiseAnd", [b.cast(x, "int64"), ones(count)]);

function shift(b: OnnxBuilder, direction: "LEFT" | "RIGHT", x: Wire, count: WireLike): Wire {
  const by = typeof count === "object" ? b.cast(count, "uint64") : count;
  return b.cast(b.op("BitShift", [b.cast(x, "uint64"), by], { direction }), "int64");
}

/** Shifts zeros in. A count that is negative, or the width or more, shifts every bit out. */
function logicalShift(b: OnnxBuilder, direction: "LEFT" | "RIGHT", x: Wire, count: Wire, dtype: DType): Wire {
  const { bits } = DTYPES[dtype];
  const within = lowBits(b, count, Math.log2(bits));
  return b.where(b.eq(within, b.cast(count, "int64")), shift(b, direction, lowBits(b, x, bits), within), 0);
}

const isTopSet = (b: OnnxBuilder, x: Wire, dtype: DType): Wire =>
  b.eq(lowBits(b, shift(b, "RIGHT", b.cast(x, "int64"), DTYPES[dtype].bits - 1), 1), 1);

const arithmeticShift: Rule = (b, [x, count], { dtype }) => {
  const signs = b.op("Neg", [b.cast(isTopSet(b, x, dtype), "int64")]);
  const flipped = b.op("BitwiseXor", [b.cast(x, "int64"), signs]);
  return b.op("BitwiseXor", [logicalShift(b, "RIGHT", flipped, count, dtype), signs]);
};

// Opset 18 has no bitcast, so the bits of a float are computed with float64 arithmetic, in which every step is exact.

const FRACTION_BITS: Partial<Record<DType, number>> = { float16: 10, bfloat16: 7, float32: 23, float64: 52 };

function layoutOf(dtype: DType) {
  const { bits } = DTYPES[dtype];
  const fraction = FRACTION_BITS[dtype] as number;
  const exponent = bits - 1 - fraction;
  return { fraction, exponent, bias: 2 ** (exponent - 1) - 1, sign: BigInt.asIntN(64, 1n << BigInt(bits - 1)) };
}

/** Every NaN gets the bits of the canonical quiet NaN. */
function bitsOfFloat(b: OnnxBuilder, value: Wire, dtype: DType): Wire {
  const { fraction, exponent, bias, sign } = layoutOf(dtype);
  const x = b.cast(value, "float64");
  const isOrdinary = b.lt(b.op("Abs", [x]), Infinity);
  const size = b.where(isOrdinary, b.op("Abs", [x]), 0);
  const normal = b.op("Max", [size, 2 ** (1 - bias)]);
  const nearest = clamp(b, b.op("Round", [b.div(b.op("Log", [normal]), Math.LN2)]), 1 - bias, bias);
  const power = b.where(b.lt(normal, b.op("Pow", [2, nearest])), b.sub(nearest, 1), nearest);
  // The leading 1 of a normal number carries into the exponent.
  const digits = b.cast(b.mul(b.div(size, b.op("Pow", [2, power])), 2 ** fraction), "int64");
  const finite = b.add(shift(b, "LEFT", b.cast(b.add(power, bias - 1), "int64"), fraction), digits);
  const infinity = ones(exponent) << BigInt(fraction);
  const quiet = b.mul(b.cast(b.op("IsNaN", [x]), "int64"), 2 ** (fraction - 1));
  const isNegative = b.op("Or", [b.lt(x, 0), b.lt(b.div(1, x), 0)]);
  return b.op("BitwiseOr", [
    b.where(isOrdinary, finite, b.add(quiet, infinity)),
    b.mul(b.cast(isNegative, "int64"), sign),
  ]);
}

function floatOfBits(b: OnnxBuilder, bits: Wire, dtype: DType): Wire {
  const { fraction, exponent, bias } = layoutOf(dtype);
  const field = b.cast(lowBits(b, shift(b, "RIGHT", b.cast(bits, "int64"), fraction), exponent), "float64");
  const digits = b.div(b.cast(lowBits(b, bits, fraction), "float64"), 2 ** fraction);
  const scale = b.op("Pow", [2, b.sub(b.op("Max", [field, 1]), bias)]);
  const finite = b.mul(b.add(digits, b.op("Min", [field, 1])), scale);
  const special = b.where(b.eq(digits, 0), Infinity, b.scalar(Number.NaN, "float64"));
  const sign = b.sub(1, b.mul(b.cast(isTopSet(b, bits, dtype), "float64"), 2));
  const value = b.mul(b.where(b.eq(field, ones(exponent)), special, finite), sign);
  return b.cast(value, dtype === "float64" ? dtype : "float32");
}

const bitcast: Rule = (b, [x], { dtype, types: [from] }) => {
  const bits = isFloat(from.dtype) ? bitsOfFloat(b, x, from.dtype) : x;
  return isFloat(dtype) ? floatOfBits(b, bits, dtype) : narrowTo(b, bits, dtype);
};

const threefry: Rule<{ word: string }> = (b, inputs, { attributes: { word } }) => {
  const words = inputs.map((input) => b.cast(input, "uint32"));
  const xor = (x: WireLike, y: WireLike): Wire => b.op("BitwiseXor", [x, y]);
  const rotateLeft = (x: Wire, by: number): Wire =>
    xor(b.op("BitShift", [x, by], { direction: "LEFT" }), b.op("BitShift", [x, 32 - by], { direction: "RIGHT" }));
  return b.cast(threefryRounds<Wire>(words, word, { add: b.add, xor, rotateLeft }), "int64");
};

export const BITS: Rules = {
  ...withNarrowing({
    shift_left: (b, [x, count], { dtype }) => logicalShift(b, "LEFT", x, count, dtype),
    shift_right_logical: (b, [x, count], { dtype }) => logicalShift(b, "RIGHT", x, count, dtype),
    shift_right_arithmetic: arithmeticShift,
  }),
  bitcast,
  threefry,
};
