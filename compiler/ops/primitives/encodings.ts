import { halfValue } from "../../../runtime/half.ts";
import type { DType } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Emitter } from "../emitter.ts";

/**
 * How values are stored, as opposed to the dtype that they are computed in. One stored element packs `fields` values.
 */
export interface Encoding {
  readonly storedAs: readonly DType[];
  readonly fields: number;
  /** Set if the decoded values can be fractional, so that the result must have a float dtype. */
  readonly holdsFloats?: boolean;
  /** The reference value of one field of a stored element. */
  evaluate(stored: number, field: number): number;
  /** Decodes one field in a kernel. `field` is an i32. */
  lower(k: ExprBuilder, stored: Expr, field: Expr): Expr;
  /**
   * Decodes with ordinary ops, for export. Each element of `stored` is already repeated `fields` times along its last
   * axis.
   */
  expand(b: Emitter, stored: Value): Value;
}

const integer: Encoding = {
  storedAs: ["int8", "uint8", "int16", "uint16"],
  fields: 1,
  evaluate: (stored) => stored,
  lower: (_, stored) => stored,
  expand: (_, stored) => stored,
};

const SIGN = 1 << 31;
// Added to the bits of a float32, REBIAS turns a float16's exponent bias into a float32's, and TIMES_TWO doubles the
// value.
const REBIAS = 112 << 23;
const TIMES_TWO = 1 << 23;

/** This encoding cannot hold infinities or NaN, which saves a third of the work of decoding. */
const float16: Encoding = {
  storedAs: ["int16"],
  holdsFloats: true,
  fields: 1,
  evaluate(stored) {
    const exponent = (stored >> 10) & 0x1f;
    const steps = exponent === 0 ? stored & 0x3ff : (0x400 + (stored & 0x3ff)) * (1 << (exponent - 1));
    return (stored < 0 ? -steps : steps) * 2 ** -24;
  },
  // No intermediate float32 is subnormal: a GPU would flush it to zero, and some CPUs handle it slowly.
  lower(k, stored) {
    const magnitude = k.shl(k.and(stored, 0x7fff), 13);
    const normal = k.bitcast(k.add(magnitude, REBIAS), "f32");
    const subnormal = k.sub(k.bitcast(k.add(magnitude, REBIAS + TIMES_TWO), "f32"), 2 ** -14);
    return k.bitcast(k.or(k.bitcast(k.binary("pmin", normal, subnormal), "i32"), k.and(stored, SIGN)), "f32");
  },
  expand(b, stored) {
    const bits = b.convert(stored, "int32");
    const magnitude = b.op("shift_left", [b.op("and", [bits, 0x7fff]), 13]);
    const float = (offset: number): Value => b.op("bitcast", [b.add(magnitude, offset)], { dtype: "float32" });
    const size = b.op("min", [float(REBIAS), b.sub(float(REBIAS + TIMES_TWO), 2 ** -14)]);
    return b.select(b.op("lt", [bits, 0]), b.neg(size), size);
  },
};

const bfloat16: Encoding = {
  storedAs: ["int16"],
  holdsFloats: true,
  fields: 1,
  evaluate: (stored) => halfValue("bfloat16", stored),
  lower: (k, stored) => k.bitcast(k.shl(stored, 16), "f32"),
  expand: (b, stored) => b.op("bitcast", [b.op("shift_left", [b.convert(stored, "int32"), 16])], { dtype: "float32" }),
};

/** Unsigned integers of a few `bits`, several to a byte, with the first in the lowest bits. */
function packed(bits: number): Encoding {
  const mask = 2 ** bits - 1;
  return {
    storedAs: ["uint8"],
    fields: 8 / bits,
    evaluate: (stored, field) => (stored >> (field * bits)) & mask,
    lower: (k, stored, field) => k.and(k.shr(k.bitcast(stored, "i32"), k.mul(field, bits)), mask),
    expand(b, stored) {
      const { shape } = stored.type;
      const shifts = b.convert(b.mul(b.iota(shape.slice(-1), 0), bits), "uint8");
      return b.op("and", [b.op("shift_right_logical", [stored, shifts]), mask]);
    },
  };
}

/** Each byte holds two 4-bit indices into a table of 16 floats. The first is in the high bits, as in bitsandbytes. */
function codebook(entries: readonly number[]): Encoding {
  const table = entries.map(Math.fround);
  /** A tree of selects, with a level for each bit of the position. */
  function lookUp<T>(leaf: (value: number) => T, branch: (bit: number, set: T, clear: T) => T, first = 0, bit = 8): T {
    if (bit === 0) return leaf(table[first]);
    return branch(bit, lookUp(leaf, branch, first + bit, bit >> 1), lookUp(leaf, branch, first, bit >> 1));
  }
  return {
    storedAs: ["uint8"],
    fields: 2,
    holdsFloats: true,
    evaluate: (stored, field) => table[(stored >> (4 - 4 * field)) & 15],
    lower(k, stored, field) {
      const position = k.shr(k.bitcast(stored, "i32"), k.mul(k.sub(1, field), 4));
      return lookUp<Expr>(
        (value) => k.constant("f32", value),
        (bit, set, clear) => k.select(k.compare("eq", k.and(position, bit), 0), clear, set),
      );
    },
    expand(b, stored) {
      const shifts = b.convert(b.mul(b.sub(1, b.iota(stored.type.shape.slice(-1), 0)), 4), "uint8");
      const position = b.op("shift_right_logical", [stored, shifts]);
      return lookUp<Value>(
        (value) => b.scalar(value, "float32"),
        (bit, set, clear) => b.select(b.op("eq", [b.op("and", [position, bit]), 0]), clear, set),
      );
    },
  };
}

/** The values of a 4-bit float without its sign, as fractions of the greatest. */
const FP4_MAGNITUDES = [0, 0.0625, 8, 12, 4, 6, 2, 3].map((value) => value / 12);

/** The NormalFloat of QLoRA: quantiles of a normal distribution, scaled to end at -1 and 1. */
const NF4 = [
  -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
  -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
  0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
];

const RECORDS = {
  integer,
  float16,
  bfloat16,
  uint4: packed(4),
  uint2: packed(2),
  fp4: codebook([...FP4_MAGNITUDES, ...FP4_MAGNITUDES.map((value) => -value)]),
  nf4: codebook(NF4),
} satisfies Record<string, Encoding>;

export type EncodingName = keyof typeof RECORDS;

export const ENCODINGS: Record<EncodingName, Encoding> = RECORDS;
