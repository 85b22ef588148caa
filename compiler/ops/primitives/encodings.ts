import type { DType } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { halfValue } from "../../ir/half.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Emitter } from "../emitter.ts";

/** How values are stored, apart from the dtype that they compute in. A stored element holds one or more `fields`. */
export interface Encoding {
  readonly storedAs: readonly DType[];
  readonly fields: number;
  /** The reference value of one field of a stored element. */
  evaluate(stored: number, field: number): number;
  /** The same in a kernel. `field` is an i32. */
  lower(k: ExprBuilder, stored: Expr, field: Expr): Expr;
  /** The same in ordinary ops, for export. `stored` has a last axis of `fields` entries that are all alike. */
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
// As the bits of a float32: what turns an exponent of float16 into one of float32, and a step of that.
const REBIAS = 112 << 23;
const TIMES_TWO = 1 << 23;

/** It holds finite values only, which spares decoding a third of its work. */
const float16: Encoding = {
  storedAs: ["int16"],
  fields: 1,
  evaluate(stored) {
    const exponent = (stored >> 10) & 0x1f;
    const steps = exponent === 0 ? stored & 0x3ff : (0x400 + (stored & 0x3ff)) * (1 << (exponent - 1));
    return (stored < 0 ? -steps : steps) * 2 ** -24;
  },
  // No float32 on the way is subnormal, which a GPU would flush and a processor may take long over.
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

const RECORDS = {
  integer,
  float16,
  bfloat16,
  uint4: packed(4),
  uint2: packed(2),
} satisfies Record<string, Encoding>;

export type EncodingName = keyof typeof RECORDS;

export const ENCODINGS: Record<EncodingName, Encoding> = RECORDS;
